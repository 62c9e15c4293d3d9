"""Collects the hidden states of a forward pass, for a loss that needs more than the model's outputs."""

import contextlib
import contextvars
from collections.abc import Iterator

import tensorflow as tf

from wwm_tf.modeling.layout import Layout

type States = tuple[tf.Tensor, Layout]  # [tokens, hidden], and where those tokens are.

# Each mirrored replica is traced in a thread of its own, and so has its own list.
_recorded: contextvars.ContextVar[list[States] | None] = contextvars.ContextVar("recorded", default=None)


@contextlib.contextmanager
def recorded_states() -> Iterator[list[States]]:
    """Yields a list that gets the embeddings, and then each layer's states. The last layer may have fewer tokens."""
    token = _recorded.set(states := list[States]())
    try:
        yield states
    finally:
        _recorded.reset(token)


def record(states: tf.Tensor, layout: Layout) -> tf.Tensor:
    if (recorded := _recorded.get()) is not None:
        recorded.append((states, layout))
    return states

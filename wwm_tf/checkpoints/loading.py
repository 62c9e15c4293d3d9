"""Puts stored weights into a model, and refuses whatever would silently leave part of it random."""

import dataclasses
import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tf_keras

from wwm_tf import catalog
from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, some_of
from wwm_tf.modeling import weights
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.modeling.variant import variant_types

_LAYER = re.compile(r"bert/encoder/layer_(\d+)/")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Loaded:
    tensors: dict[str, np.ndarray]  # Those that the model took.
    missing_heads: list[str]  # Keys of names.heads().
    unused: list[str]  # What the checkpoint holds besides, optimizer state aside.

    @property
    def has_untrained_masked_lm_head(self) -> bool:
        """The released large RoBERTa-wwm has a head whose biases and LayerNorm are as initialised."""
        vectors = {n: t for n, t in self.tensors.items() if n.startswith(names.MASKED_LM) and t.ndim == 1}
        return bool(vectors) and all((t == float(n.endswith("gamma"))).all() for n, t in vectors.items())


def load_whole(
    description: Description, tensors: Mapping[str, np.ndarray], execution: Execution = PLAIN
) -> tuple[Any, Loaded]:
    """Builds the model that `description` describes, and loads it. A fine-tuned model must have all of its head."""
    config, head = description.config, description.settings.head
    if head:
        model = catalog.task_of(head).model(description, execution)
    else:
        kinds = [kind for kind in variant_types() if any(name.startswith(tuple(kind.head_scopes)) for name in tensors)]
        model = BertPretrainer(config, execution, [kind.extra_head(config) for kind in kinds])
    return model, load(model, tensors, description.name, names.heads() if head else ())


def load(
    model: tf_keras.layers.Layer,
    stored: Mapping[str, np.ndarray],
    origin: str,
    required_heads: Collection[str] = (),
    ignored_heads: tuple[str, ...] = (),
    new: Collection[str] = (),
) -> Loaded:
    """A head that is missing as a whole and not required keeps the model's values, and so do the `new` variables."""
    variables = {name: variable for name, variable in weights.by_name(model).items() if name not in new}
    missing = {name for name in variables if name not in stored or name.startswith(ignored_heads)}
    missing_heads = []
    for scope in names.heads():
        head = {name for name in variables if name.startswith(scope)}
        if head and head <= missing:
            missing -= head
            missing_heads.append(scope)
    unused = [name for name in names.without_optimizer_state(stored) if name not in variables]
    if missing:
        instead = f" It has {some_of(unused)} instead." if unused else ""
        raise UserError(f"{origin}: lacks {some_of(missing)}, which the config calls for.{instead}")
    if refused := [scope for scope in missing_heads if scope in required_heads]:
        raise UserError(f"{origin}: has no {names.heads()[refused[0]]} ({refused[0]}*), so it cannot predict.")
    extra = [name for name in unused if name.startswith("bert/") and not name.startswith(names.POOLER)]
    kept_layers = set(map(_layer_of, variables)) - {None}
    dropped = {name for name in extra if _layer_of(name) not in {None, *kept_layers}}
    if misplaced := set(extra) - dropped:
        raise UserError(f"{origin}: holds {some_of(misplaced)}, which the config has no place for.")
    if dropped:
        predicts = any(scope in required_heads for scope in names.fine_tuned())
        _allow_fewer_layers(origin, len(kept_layers), len(set(map(_layer_of, dropped))), predicts)

    tensors = {name: stored[name] for name in variables if name in stored and not name.startswith(ignored_heads)}
    for name, tensor in tensors.items():
        if tensor.shape != variables[name].shape:
            raise UserError(
                f"{origin}: {name} has shape {list(tensor.shape)}, but the config calls for "
                f"{variables[name].shape.as_list()}."
            )
        variables[name].assign(tensor)
    return Loaded(tensors, missing_heads, [name for name in unused if name not in dropped])


def _layer_of(name: str) -> str | None:
    return found[1] if (found := _LAYER.match(name)) else None


def _allow_fewer_layers(origin: str, kept: int, dropped: int, predicts_with_head: bool) -> None:
    """A config with fewer layers takes the first ones, but a fine-tuned head needs those that it was trained on."""
    counts = f"has {kept + dropped} layers, but the config has {kept}"
    if predicts_with_head:
        raise UserError(f"{origin}: {counts}. Its head was trained on all of them, so use the model's own config.")
    _log.warning("%s %s. Only the first %d are used.", origin, counts, kept)

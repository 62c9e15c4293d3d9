"""How a model is computed, as opposed to what it computes."""

import dataclasses

PRECISIONS = ("float32", "bfloat16", "float16")


@dataclasses.dataclass(frozen=True)
class Execution:
    static_shapes: bool = False  # XLA needs static shapes. With dynamic shapes, no work is done for padding.
    precision: str = "float32"  # The type of activations. Weights, LayerNorm, softmax and losses stay float32.
    recomputes: bool = False  # Whether to keep only each layer's input, and recompute the rest for the gradient.


PLAIN = Execution()

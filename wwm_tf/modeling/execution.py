"""How a model is computed, as opposed to what it computes."""

import dataclasses

PRECISIONS = ("float32", "bfloat16", "float16")


@dataclasses.dataclass(frozen=True)
class Execution:
    static_shapes: bool = False  # As XLA demands. Otherwise no work is done for padding.
    # Of matrix products and activations. WeightsPath, LayerNorm, softmax and losses are always float32.
    precision: str = "float32"
    recomputes: bool = False  # Keep only each layer's input for the gradient, and compute the rest again.


PLAIN = Execution()

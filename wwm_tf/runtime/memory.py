"""Estimates the memory that a training step takes on one device."""

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import Execution

_FLOAT = 4
_COPIES_OF_A_WEIGHT = 5  # Itself, two moments, its gradient, and the sum of the gradients.


def weight_bytes(parameters: int) -> int:
    return parameters * _FLOAT * _COPIES_OF_A_WEIGHT


def bytes_per_position(config: BertConfig, length: int, execution: Execution) -> int:
    """What is kept for the backward pass."""
    size = _FLOAT if execution.precision == "float32" else 2
    # The layer's input, query, key, value, attention's result, and the inputs and outputs of LayerNorm and GELU.
    numbers = 8 * config.hidden_size + 2 * config.intermediate_size
    numbers += 2 * config.num_attention_heads * length  # Attention's weights, before and after dropout.
    layer = size * (numbers + sum(variant.extra_activations(config.hidden_size, length) for variant in config.variants))
    if execution.recomputes:
        return config.num_hidden_layers * size * config.hidden_size + 2 * layer
    return (config.num_hidden_layers + 1) * layer  # One more, for the heads and the gradients.

"""Estimates the memory that a training step takes on one device."""

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import Execution

_FLOAT = 4
_COPIES_OF_A_WEIGHT = 5  # Itself, two moments, its gradient, and the sum of the gradients.


def weight_bytes(parameters: int) -> int:
    return parameters * _FLOAT * _COPIES_OF_A_WEIGHT


def bytes_a_position(config: BertConfig, length: int, execution: Execution) -> int:
    """What is kept for the backward pass."""
    size = _FLOAT if execution.precision == "float32" else 2
    # The layer's input, query, key, value, attention's result, and the inputs and outputs of LayerNorm and GELU.
    states = size * (8 * config.hidden_size + 2 * config.intermediate_size)
    attention = config.num_attention_heads * length * 2 * size  # The weights, before and after dropout.
    if config.extension_hidden_size:
        states += size * (
            5 * config.hidden_size + 4 * config.extension_hidden_size + 2 * config.extension_intermediate_size
        )
        attention += config.extension_attention_heads * length * 2 * size
    if execution.recomputes:
        return config.num_hidden_layers * size * config.hidden_size + 2 * (states + attention)
    return (config.num_hidden_layers + 1) * (states + attention)  # One more, for the heads and the gradients.

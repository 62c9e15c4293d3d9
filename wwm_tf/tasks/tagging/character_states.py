"""Finds BERT's state for each character of a sentence.

A tagger's batch holds character_positions, [batch, length]: the first token of each character, and then zeros.
"""

import tensorflow as tf

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder


def counts(inputs: Batch) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(inputs["character_positions"] > 0, tf.int32), axis=1)


def positions(inputs: Batch, static_shapes: bool) -> tf.Tensor:
    """Leaves out the columns that are padding in every row, unless shapes must be static."""
    padded = inputs["character_positions"]
    return padded if static_shapes else padded[:, : tf.maximum(tf.reduce_max(counts(inputs)), 1)]


def from_bert(encoder: BertEncoder, inputs: Batch, positions: tf.Tensor, keys: DropoutKeys | None) -> tf.Tensor:
    """Returns [batch, characters, hidden], in float32."""
    token_states, layout = encoder.last_states(inputs, keys)
    return tf.cast(tf.gather(layout.to_grid(token_states), positions, batch_dims=1), tf.float32)

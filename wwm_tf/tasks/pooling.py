"""Pools the encoder's last layer into one vector for each row, for `embed` and for training it."""

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder, is_among

_FAR = 1e9  # It keeps padding from being the maximum.


def pooled(description: Description, encoder: BertEncoder, batch: Batch, keys: DropoutKeys | None = None) -> Batch:
    """The mean includes [CLS] and [SEP], but no inserted token. "embedding" is the model's own pooling."""
    token_states, layout = encoder.last_states(batch, keys)
    states, is_counted = tf.cast(layout.to_grid(token_states), tf.float32), layout.is_real
    if description.inserted_ids:
        is_counted &= ~is_among(batch["input_ids"][:, : layout.length], description.inserted_ids)
    weights = tf.expand_dims(tf.cast(is_counted, tf.float32), 2)
    counts = tf.maximum(tf.reduce_sum(weights, axis=1), 1.0)  # A row that fills up a batch has no tokens.
    vectors = {"mean": tf.reduce_sum(states * weights, axis=1) / counts, "cls": states[:, 0]}
    if not (own := description.settings.pooling) or own.unsupported:
        return vectors
    if own.mode == "max":
        vectors["max"] = tf.reduce_max(states * weights - _FAR * (1 - weights), axis=1)
    chosen = vectors[own.mode]
    return vectors | {"embedding": tf.math.l2_normalize(chosen, axis=1) if own.normalizes else chosen}

"""In-batch negatives: each text must find its own match among all the second texts and hard negatives of the batch."""

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch

_LEFT_OUT = -1e30


def loss(vectors: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
    """Returns the mean cross-entropy over the scaled cosines."""
    queries, *others = tf.unstack(vectors, axis=1)
    logits = tf.matmul(queries, tf.concat(others, axis=0), transpose_b=True) / temperature  # [queries, candidates]
    is_own = tf.range(tf.shape(logits)[0])[:, None] == tf.range(tf.shape(logits)[1])
    log_probabilities = tf.nn.log_softmax(tf.where(is_own | _is_negative(batch["text_id"]), logits, _LEFT_OUT))
    return -tf.reduce_mean(tf.reduce_sum(tf.where(is_own, log_probabilities, 0.0), axis=1))


def _is_negative(text_ids: tf.Tensor) -> tf.Tensor:
    """A candidate is no negative if it is the query's own text, or if the two are a pair in either order."""
    queries, matches, *hard_negatives = tf.unstack(text_ids, axis=1)
    candidates = tf.concat([matches, *hard_negatives], axis=0)
    texts, partners = tf.concat([queries, matches], axis=0), tf.concat([matches, queries], axis=0)
    is_text, is_partner = (tf.cast(a[:, None] == b, tf.float32) for a, b in ((queries, texts), (partners, candidates)))
    is_match = tf.matmul(is_text, is_partner) > 0
    return ~is_match & (queries[:, None] != candidates) & (candidates > 0)  # A missing hard negative has the id 0.

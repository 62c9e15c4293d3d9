"""CoSENT (Su 2022): a pair with a higher score must have a higher cosine than any pair with a lower one."""

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch

_LEFT_OUT = -1e30


def loss(vectors: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
    """Returns log(1 + sum of exp((cosine j - cosine i) / temperature)), over all pairs i that are graded above j."""
    scaled = tf.reduce_sum(vectors[:, 0] * vectors[:, 1], axis=-1) / temperature
    grades = batch["grade"][:, 0]
    terms = tf.where(grades[:, None] > grades, scaled - scaled[:, None], _LEFT_OUT)  # [i, j]
    return tf.reduce_logsumexp(tf.pad(tf.reshape(terms, [-1]), [[1, 0]]))  # The zero in front stands for the 1.

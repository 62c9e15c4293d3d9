"""Random orders that depend only on a key, so that a resumed run reads what an unbroken one would."""

import tensorflow as tf


def permutation(size: tf.Tensor | int, key: tf.Tensor) -> tf.Tensor:
    return tf.argsort(tf.random.stateless_uniform([size], key, dtype=tf.float64), stable=True)

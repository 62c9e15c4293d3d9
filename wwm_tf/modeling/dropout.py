"""Dropout whose masks depend only on a key, so that a resumed run draws the same masks as an uninterrupted one."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig


class DropoutKeys:
    """Gives a different key to each place where one forward pass applies dropout."""

    def __init__(self, *coordinates: tf.Tensor | int) -> None:
        """The coordinates identify the pass: the seed, the step, the replica and the micro-batch."""
        self._key = tf.zeros([2], tf.uint32)
        self._sites = 0
        for coordinate in coordinates:
            self._key = _fold(self._key, coordinate)

    def next(self) -> tf.Tensor:
        self._sites += 1
        return _fold(self._key, self._sites)  # [2]


def dropped(states: tf.Tensor, config: BertConfig, keys: DropoutKeys | None) -> tf.Tensor:
    """Applies the config's hidden dropout, with the next key."""
    return dropout(states, config.hidden_dropout_prob, keys.next() if keys else None)


def dropout(values: tf.Tensor, rate: float, key: tf.Tensor | None) -> tf.Tensor:
    """Zeroes each value with probability `rate`. Without a key, it does nothing.

    The random bits are a keyed hash of each value's index. XLA fuses that into the neighbouring arithmetic
    and recomputes it for the gradient, which is far cheaper on a CPU than drawing and storing a mask.
    """
    if key is None or not rate:
        return values
    shape = tf.shape(values)
    # The key goes in before the columns do, or TensorFlow would store all the indexes in the program as a constant.
    rows = tf.cast(tf.reshape(tf.range(tf.reduce_prod(shape[:-1])) * shape[-1], shape[:-1]), tf.uint32) + key[0]
    bits = _scramble(_scramble(rows[..., None] + tf.cast(tf.range(shape[-1]), tf.uint32)) ^ key[1])
    kept = bits >= tf.constant(round(rate * 2**32), tf.uint32)
    return tf.where(kept, values * (1 / (1 - rate)), tf.zeros([], values.dtype))


def _fold(key: tf.Tensor, coordinate: tf.Tensor | int) -> tf.Tensor:
    odd_multipliers = tf.constant([0x9E3779B1, 0x85EBCA77], tf.uint32)
    return _scramble(key + (tf.cast(coordinate, tf.uint32) + 1) * odd_multipliers)


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """Mixes 32 bits one-to-one, with MurmurHash3's finalising constants."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * tf.constant(multiplier, tf.uint32)
    return bits ^ tf.bitwise.right_shift(bits, 16)

"""Recurrent layers over whole batches. Each direction reads padding last, so none needs a mask."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import ScopedLayer

DIRECTIONS = ("forward", "backward")


def rnn(scope: str, inputs: int, size: int, kind: type = tf_keras.layers.LSTM) -> tf_keras.layers.RNN:
    # As everywhere, the matrices get their values later.
    layer = kind(size, return_sequences=True, kernel_initializer="zeros", recurrent_initializer="zeros")
    with tf.name_scope(scope):
        layer.build(tf.TensorShape([None, None, inputs]))
    return layer


def mirrored(states: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[batch, length, ...], with each row's real part in reverse."""
    return tf.reverse_sequence(states, lengths, seq_axis=1)


class BidirectionalRnn(ScopedLayer):
    def __init__(
        self, config: BertConfig, scope: str, inputs: int, size: int, kind: type = tf_keras.layers.LSTM
    ) -> None:
        super().__init__(config, scope)
        self.directions = [rnn(f"{scope}/{name}", inputs, size, kind) for name in DIRECTIONS]

    def call(self, states: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """[batch, length, inputs] -> [batch, length, 2 * size]"""
        forward, backward = self.directions
        return tf.concat([forward(states), mirrored(backward(mirrored(states, lengths)), lengths)], axis=-1)

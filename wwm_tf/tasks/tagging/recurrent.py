"""Recurrent layers over whole batches. Each direction reads padding last, so none needs a mask.

They have the equations and the weights of Keras's, but those multiply the inputs inside the loop, padding included.
"""

import numpy as np
import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.layout import Layout

DIRECTIONS = ("forward", "backward")

_State = tuple[tf.Tensor, ...]  # Each [batch, size]. The first is the output.


class _Rnn(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int, gates: int, states: int) -> None:
        super().__init__(config, scope)
        self.kernel = self.variable("kernel", inputs, gates * size)
        self.recurrent_kernel = self.variable("recurrent_kernel", size, gates * size)
        self._size, self._states = size, states

    def call(self, states: tf.Tensor, layout: Layout) -> tf.Tensor:
        """[batch, length, inputs] -> [batch, length, size]"""
        from_inputs = layout.to_grid(self._with_bias(tf.matmul(layout.flatten(states), self.kernel)))
        recurrent_kernel = tf.convert_to_tensor(self.recurrent_kernel)

        def advance(state: _State, column: tf.Tensor) -> _State:
            return self._advance(state, column, tf.matmul(state[0], recurrent_kernel))

        first = (tf.zeros([tf.shape(states)[0], self._size]),) * self._states
        return tf.transpose(tf.scan(advance, tf.transpose(from_inputs, [1, 0, 2]), first)[0], [1, 0, 2])

    def _with_bias(self, from_inputs: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        raise NotImplementedError


class Lstm(_Rnn):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int) -> None:
        super().__init__(config, f"{scope}/lstm_cell", inputs, size, gates=4, states=2)
        self.bias = self.variable("bias", 4 * size, value=np.repeat([0.0, 1.0, 0.0, 0.0], size))

    def _with_bias(self, from_inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(from_inputs, self.bias)

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        admits, keeps, candidate, emits = tf.split(from_inputs + from_state, 4, axis=1)
        cell = tf.sigmoid(keeps) * state[1] + tf.sigmoid(admits) * tf.tanh(candidate)
        return tf.sigmoid(emits) * tf.tanh(cell), cell


class Gru(_Rnn):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int) -> None:
        super().__init__(config, f"{scope}/gru_cell", inputs, size, gates=3, states=1)
        self.bias = self.variable("bias", 2, 3 * size)  # For the inputs, and for the state.

    def _with_bias(self, from_inputs: tf.Tensor) -> tf.Tensor:
        return from_inputs + self.bias[0]

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        keeps, resets, candidate = tf.split(from_inputs, 3, axis=1)
        own_keeps, own_resets, own_candidate = tf.split(from_state + self.bias[1], 3, axis=1)
        candidate = tf.tanh(candidate + tf.sigmoid(resets + own_resets) * own_candidate)
        return (candidate + tf.sigmoid(keeps + own_keeps) * (state[0] - candidate),)


class BidirectionalRnn(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int, kind: type[Lstm | Gru] = Lstm) -> None:
        super().__init__(config, scope)
        self.directions = [kind(config, f"{scope}/{name}", inputs, size) for name in DIRECTIONS]

    def call(self, states: tf.Tensor, layout: Layout) -> tf.Tensor:
        """[batch, length, inputs] -> [batch, length, 2 * size]"""
        forward, backward = self.directions
        lengths = tf.reduce_sum(tf.cast(layout.is_real, tf.int32), axis=1)
        from_the_end = mirrored(backward(mirrored(states, lengths), layout), lengths)
        return tf.concat([forward(states, layout), from_the_end], axis=-1)


def mirrored(states: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """[batch, length, ...], with each row's real part in reverse."""
    return tf.reverse_sequence(states, lengths, seq_axis=1)

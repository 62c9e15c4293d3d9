"""Recurrent layers over whole batches. Each direction reads the padding last, so no mask is needed.

They have the equations and weights of Keras's layers, but multiply the inputs once, before the loop, without padding.
"""

import numpy as np
import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.layout import Layout

DIRECTIONS = ("forward", "backward")

_State = tuple[tf.Tensor, ...]  # Each is [batch, size]. The first is the output.


class _Rnn(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int, gates: int, states: int) -> None:
        super().__init__(config, scope)
        self.kernel = self.variable("kernel", inputs, gates * size)
        self.recurrent_kernel = self.variable("recurrent_kernel", size, gates * size)
        self._size, self._states = size, states

    def call(self, states: tf.Tensor, layout: Layout) -> tf.Tensor:
        """Maps [batch, length, inputs] to [batch, length, size]."""
        # Variables are read before the loop. A TPU cannot compile the gradient of one that is read inside it.
        input_bias, state_bias = (self.bias, None) if self.bias.shape.rank == 1 else tf.unstack(self.bias)
        from_inputs = layout.to_grid(tf.nn.bias_add(tf.matmul(layout.flatten(states), self.kernel), input_bias))
        recurrent_kernel = tf.convert_to_tensor(self.recurrent_kernel)

        def advance(state: _State, column: tf.Tensor) -> _State:
            from_state = tf.matmul(state[0], recurrent_kernel)
            return self._advance(state, column, from_state if state_bias is None else from_state + state_bias)

        first = (tf.zeros([tf.shape(states)[0], self._size]),) * self._states
        return tf.transpose(tf.scan(advance, tf.transpose(from_inputs, [1, 0, 2]), first)[0], [1, 0, 2])

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        raise NotImplementedError


class Lstm(_Rnn):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int) -> None:
        super().__init__(config, f"{scope}/lstm_cell", inputs, size, gates=4, states=2)
        self.bias = self.variable("bias", 4 * size, value=np.repeat([0.0, 1.0, 0.0, 0.0], size))

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        input_gate, forget_gate, candidate, output_gate = tf.split(from_inputs + from_state, 4, axis=1)
        cell = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return tf.sigmoid(output_gate) * tf.tanh(cell), cell


class Gru(_Rnn):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int) -> None:
        super().__init__(config, f"{scope}/gru_cell", inputs, size, gates=3, states=1)
        self.bias = self.variable("bias", 2, 3 * size)  # One row is for the inputs, and one for the state.

    def _advance(self, state: _State, from_inputs: tf.Tensor, from_state: tf.Tensor) -> _State:
        update, reset, candidate = tf.split(from_inputs, 3, axis=1)
        own_update, own_reset, own_candidate = tf.split(from_state, 3, axis=1)
        candidate = tf.tanh(candidate + tf.sigmoid(reset + own_reset) * own_candidate)
        return (candidate + tf.sigmoid(update + own_update) * (state[0] - candidate),)


class BidirectionalRnn(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, size: int, kind: type[Lstm | Gru] = Lstm) -> None:
        super().__init__(config, scope)
        self.directions = [kind(config, f"{scope}/{name}", inputs, size) for name in DIRECTIONS]

    def call(self, states: tf.Tensor, layout: Layout) -> tf.Tensor:
        """Maps [batch, length, inputs] to [batch, length, 2 * size]."""
        forward, backward = self.directions
        lengths = tf.reduce_sum(tf.cast(layout.is_real, tf.int32), axis=1)
        from_the_end = mirrored(backward(mirrored(states, lengths), layout), lengths)
        return tf.concat([forward(states, layout), from_the_end], axis=-1)


def mirrored(states: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Reverses each row of [batch, length, ...], and leaves its padding at the end."""
    return tf.reverse_sequence(states, lengths, seq_axis=1)

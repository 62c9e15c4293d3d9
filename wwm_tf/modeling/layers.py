"""Small layers whose variables carry the names of Google's checkpoints."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tf_keras

from wwm_tf.modeling import fusion
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import dropout


class ScopedLayer(tf_keras.layers.Layer):
    """A layer that creates its variables in its constructor, under a full scope such as bert/pooler/dense.

    Variables are float32. A layer computes in the precision of the states that it is given.
    """

    def __init__(self, config: BertConfig, scope: str) -> None:
        super().__init__(name=scope.replace("/", "_") or None, autocast=False)
        self.config = config
        self.scope = scope

    def variable(self, name: str, *shape: int, value: float | np.ndarray = 0.0, is_trained: bool = True) -> tf.Variable:
        """Creates a variable. A matrix gets its values later, from a checkpoint or `weights.randomize`."""
        filled = tf.constant_initializer(value)
        return self.add_weight(f"{self.scope}/{name}".lstrip("/"), shape, initializer=filled, trainable=is_trained)

    def fixed(self, name: str, values: np.ndarray) -> tf.Variable:
        """Creates a variable that is saved with the weights, but never trained."""
        return self.variable(name, *values.shape, value=values, is_trained=False)


class Dense(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, inputs: int, outputs: int, bias: float = 0.0) -> None:
        super().__init__(config, scope)
        self.kernel = self.variable("kernel", inputs, outputs)
        self.bias = self.variable("bias", outputs, value=bias)
        self.prepare: Callable[[tf.Tensor], tf.Tensor] = lambda states: states  # Quantising rescales the inputs.

    def call(self, states: tf.Tensor) -> tf.Tensor:
        product = self.product(states)
        if product.dtype == tf.float32 and not tf.executing_eagerly():
            # This keeps TensorFlow from fusing the two operations. In 2.22, oneDNN's fused kernel takes twice as long.
            product = tf.ensure_shape(product, product.shape)
        return tf.nn.bias_add(product, tf.cast(self.bias, states.dtype))

    def product(self, states: tf.Tensor) -> tf.Tensor:
        states = self.prepare(states)
        kernel, axes = tf.cast(self.kernel, states.dtype), "abc"[: len(states.shape) - 1]
        # With more axes, matmul would compute the kernel's gradient once for each row of the batch.
        return tf.matmul(states, kernel) if axes == "a" else tf.einsum(f"{axes}i,io->{axes}o", states, kernel)


class LayerNorm(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, size: int | None = None) -> None:
        super().__init__(config, scope)
        self.gamma = self.variable("gamma", size or config.hidden_size, value=1.0)
        self.beta = self.variable("beta", size or config.hidden_size)

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return _normalize(states, self.gamma, self.beta, self.config)


class ResidualOutput(ScopedLayer):
    """The end of each half of a transformer layer: project, drop out, add the input, normalise."""

    def __init__(self, config: BertConfig, scope: str, inputs: int) -> None:
        super().__init__(config, scope)
        self.dense = Dense(config, f"{scope}/dense", inputs, config.hidden_size)
        self.norm = LayerNorm(config, f"{scope}/LayerNorm")

    def call(self, states: tf.Tensor, residual: tf.Tensor, key: tf.Tensor | None, fuse: bool) -> tf.Tensor:
        inputs = (self.dense(states), residual, self.norm.gamma, self.norm.beta, key)
        return fusion.run(_add_and_normalize, fuse)(*inputs, config=self.config)


def activate(states: tf.Tensor, config: BertConfig) -> tf.Tensor:
    if config.hidden_act != "gelu":
        return tf_keras.activations.get(config.hidden_act)(states)
    x = tf.cast(states, tf.float32)
    if config.gelu_form == "erf":
        gate = tf.math.erf(x * math.sqrt(0.5))
    else:
        gate = tf.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
    return tf.cast(0.5 * x * (1 + gate), states.dtype)


def _normalize(states: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, config: BertConfig) -> tf.Tensor:
    exact = tf.cast(states, tf.float32)
    centered = exact - tf.reduce_mean(exact, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axis=-1, keepdims=True)
    return tf.cast(centered * tf.math.rsqrt(variance + config.layer_norm_eps) * gamma + beta, states.dtype)


def _add_and_normalize(
    states: tf.Tensor, residual: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, key: tf.Tensor | None, config: BertConfig
) -> tf.Tensor:
    return _normalize(dropout(states, config.hidden_dropout_prob, key) + residual, gamma, beta, config)

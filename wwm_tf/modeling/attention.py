"""From attention's scores to its result, in as few passes as can be over the model's largest tensors."""

from collections.abc import Callable

import tensorflow as tf

from wwm_tf.modeling.dropout import dropout
from wwm_tf.modeling.fusion import compiled


def attend(
    scores: tf.Tensor, offsets: tf.Tensor, values: tf.Tensor, rate: float, key: tf.Tensor | None, fuse: bool
) -> tf.Tensor:
    """[batch, heads, readers, context] and [batch, heads, context, size] -> [batch, heads, readers, size]"""
    if not fuse:
        return tf.matmul(_dropped(tf.nn.softmax(_shifted(scores, offsets)), rate, key, values.dtype), values)

    # Not fusion.fused: XLA's softmax is slower than TensorFlow's.
    @tf.custom_gradient
    def apply(scores: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        weights = tf.nn.softmax(compiled(_shifted)(tf.stop_gradient(scores), offsets))
        dropped = compiled(_dropped)(weights, rate, key, values.dtype)
        attended = tf.matmul(dropped, values)

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            # Softmax's gradient needs each row's sum of weight times gradient. The result gives it more cheaply.
            row_sums = tf.reduce_sum(_exact(upstream) * _exact(attended), axis=-1, keepdims=True)
            of_dropped = tf.matmul(upstream, values, transpose_b=True)
            of_scores = compiled(_score_gradient)(of_dropped, weights, dropped, row_sums)
            return [of_scores, tf.matmul(dropped, upstream, transpose_a=True)]

        return attended, backward

    return apply(scores, values)


def _exact(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)


def _shifted(scores: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    return _exact(scores) + offsets


def _dropped(weights: tf.Tensor, rate: float, key: tf.Tensor | None, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(dropout(weights, rate, key), dtype)


def _score_gradient(upstream: tf.Tensor, weights: tf.Tensor, dropped: tf.Tensor, row_sums: tf.Tensor) -> tf.Tensor:
    """Back through dropout and softmax. `dropped` is the weights times the mask, so no mask is needed."""
    return tf.cast(_exact(upstream) * _exact(dropped) - weights * row_sums, upstream.dtype)

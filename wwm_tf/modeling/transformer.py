"""One transformer layer, and its attention."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from wwm_tf.modeling import fusion
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropout
from wwm_tf.modeling.layers import Dense, ResidualOutput, ScopedLayer, activate
from wwm_tf.modeling.layout import Layout

DROPOUT_SITES = 3


class TransformerLayer(ScopedLayer):
    def __init__(
        self, config: BertConfig, scope: str, sizes: tuple[int, int, int] | None = None, suffix: str = ""
    ) -> None:
        """`sizes` replace the config's width of attention, width of the feed-forward layer, and number of heads."""
        super().__init__(config, scope)
        hidden = config.hidden_size
        width, inner, self._heads = sizes or (hidden, config.intermediate_size, config.num_attention_heads)
        self._head_size = width // self._heads
        self.query = Dense(config, f"{scope}/attention{suffix}/self/query", hidden, width)
        self.key = Dense(config, f"{scope}/attention{suffix}/self/key", hidden, width)
        self.value = Dense(config, f"{scope}/attention{suffix}/self/value", hidden, width)
        self.attention_output = ResidualOutput(config, f"{scope}/attention{suffix}/output", width)
        self.intermediate = Dense(config, f"{scope}/intermediate{suffix}/dense", hidden, inner)
        self.feed_forward_output = ResidualOutput(config, f"{scope}/output{suffix}", inner)

    def draw_keys(self, keys: DropoutKeys | None) -> list[tf.Tensor | None]:
        return [keys.next() if keys else None for _ in range(DROPOUT_SITES)]

    def call(
        self,
        states: tf.Tensor,
        layout: Layout,
        context: tf.Tensor,
        context_layout: Layout,
        score_offsets: tf.Tensor,
        dropout_keys: Sequence[tf.Tensor | None],
        fuse: bool,
    ) -> tf.Tensor:
        """Returns the new `states` [queries, hidden], which attend to `context` [tokens, hidden].

        The two are the same, except in a last layer that is computed only at some positions. `score_offsets` masks
        the tokens that a query must not attend to.
        """
        config, heads = self.config, self._heads
        first_key, second_key, third_key = dropout_keys
        queries = self.query(states) * self._head_size**-0.5
        # The key's bias would shift a whole row of scores, which softmax ignores. Leaving it out makes its
        # gradient exactly zero, and not rounding noise that the optimizer would scale up.
        keys = context_layout.split_heads(self.key.product(context), heads)
        scores = tf.matmul(layout.split_heads(queries, heads), keys, transpose_b=True)
        values = context_layout.split_heads(self.value(context), heads)
        attended = _attend(scores, score_offsets, values, config.attention_probs_dropout_prob, first_key, fuse)
        states = self.attention_output(layout.merge_heads(attended, heads), states, second_key, fuse)
        inner = fusion.run(activate, fuse)(self.intermediate(states), config=config)
        return self.feed_forward_output(inner, states, third_key, fuse)


def _attend(
    scores: tf.Tensor, offsets: tf.Tensor, values: tf.Tensor, rate: float, key: tf.Tensor | None, fuse: bool
) -> tf.Tensor:
    """[batch, heads, queries, context] and [batch, heads, context, size] -> [batch, heads, queries, size]"""
    if not fuse:
        return tf.matmul(_dropped(tf.nn.softmax(_shifted(scores, offsets)), rate, key, values.dtype), values)

    # The scores are the model's largest tensors, so this makes as few passes over them as it can. It does not use
    # fusion.run, because XLA's softmax is slower than TensorFlow's.
    @fusion.for_tapes
    @tf.custom_gradient
    def apply(scores: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        weights = tf.nn.softmax(fusion.compiled(_shifted)(tf.stop_gradient(scores), offsets))
        dropped = fusion.compiled(_dropped)(weights, rate, key, values.dtype)
        attended = tf.matmul(dropped, values)

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            # Softmax's gradient needs each row's sum of weight times gradient. The result gives it more cheaply.
            row_sums = tf.reduce_sum(tf.cast(upstream, tf.float32) * tf.cast(attended, tf.float32), -1, keepdims=True)
            of_dropped = tf.matmul(upstream, values, transpose_b=True)
            of_scores = fusion.compiled(_score_gradient)(of_dropped, weights, dropped, row_sums)
            return [of_scores, tf.matmul(dropped, upstream, transpose_a=True)]

        return attended, backward

    return apply(scores, values)


def _shifted(scores: tf.Tensor, offsets: tf.Tensor) -> tf.Tensor:
    return tf.cast(scores, tf.float32) + offsets


def _dropped(weights: tf.Tensor, rate: float, key: tf.Tensor | None, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(dropout(weights, rate, key), dtype)


def _score_gradient(upstream: tf.Tensor, weights: tf.Tensor, dropped: tf.Tensor, row_sums: tf.Tensor) -> tf.Tensor:
    """Backpropagates through dropout and softmax. `dropped` is the weights times the mask, so no mask is needed."""
    return tf.cast(tf.cast(upstream, tf.float32) * tf.cast(dropped, tf.float32) - weights * row_sums, upstream.dtype)

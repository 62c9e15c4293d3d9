"""One transformer layer."""

from collections.abc import Sequence

import tensorflow as tf

from wwm_tf.modeling import fusion
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import dropout
from wwm_tf.modeling.layers import Dense, ResidualOutput, ScopedLayer, activate
from wwm_tf.modeling.layout import Layout

DROPOUT_SITES = 3


class TransformerLayer(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str) -> None:
        super().__init__(config, scope)
        hidden, inner = config.hidden_size, config.intermediate_size
        self.query = Dense(config, f"{scope}/attention/self/query", hidden, hidden)
        self.key = Dense(config, f"{scope}/attention/self/key", hidden, hidden)
        self.value = Dense(config, f"{scope}/attention/self/value", hidden, hidden)
        self.attention_output = ResidualOutput(config, f"{scope}/attention/output", hidden)
        self.intermediate = Dense(config, f"{scope}/intermediate/dense", hidden, inner)
        self.feed_forward_output = ResidualOutput(config, f"{scope}/output", inner)

    def call(
        self,
        readers: tf.Tensor,
        reader_layout: Layout,
        context: tf.Tensor,
        context_layout: Layout,
        score_offsets: tf.Tensor,
        dropout_keys: Sequence[tf.Tensor | None],
        fuse: bool,
    ) -> tf.Tensor:
        """The new states of `readers` [readers, hidden], which attend to `context` [tokens, hidden].

        The two are the same tokens, except in a last layer of which only some positions are wanted.
        `score_offsets` shuts out the tokens that a reader must not see.
        """
        config, heads = self.config, self.config.num_attention_heads
        first_key, second_key, third_key = dropout_keys
        queries = self.query(readers) * (config.hidden_size // heads) ** -0.5
        # The key's bias would shift a whole row of scores, which softmax ignores. Leaving it out makes its
        # gradient exactly zero, and not rounding noise that the optimizer would scale up.
        keys = self.key.product(context)
        scores = tf.matmul(  # [batch, heads, reader length, context length]
            reader_layout.split_heads(queries, heads),
            context_layout.split_heads(keys, heads),
            transpose_b=True,
        )
        scores = tf.cast(scores, tf.float32) + score_offsets
        weights = _attention_weights(scores, config.attention_probs_dropout_prob, first_key, fuse)
        attended = tf.matmul(tf.cast(weights, keys.dtype), context_layout.split_heads(self.value(context), heads))
        states = self.attention_output(reader_layout.merge_heads(attended, heads), readers, second_key, fuse)
        inner = fusion.run(activate, fuse)(self.intermediate(states), config=config)
        return self.feed_forward_output(inner, states, third_key, fuse)


def _attention_weights(scores: tf.Tensor, rate: float, key: tf.Tensor | None, fuse: bool) -> tf.Tensor:
    if not fuse:
        return dropout(tf.nn.softmax(scores), rate, key)

    # Not fusion.fused: XLA's softmax is slower than TensorFlow's, and only its gradient gains by compiling.
    @tf.custom_gradient
    def apply(scores: tf.Tensor) -> tuple[tf.Tensor, fusion.Chain]:
        weights = tf.stop_gradient(tf.nn.softmax(scores))
        dropped = fusion.compiled(dropout)(weights, rate, key)
        return dropped, lambda upstream: fusion.compiled(_score_gradient)(upstream, weights, dropped)

    return apply(scores)


def _score_gradient(upstream: tf.Tensor, weights: tf.Tensor, dropped: tf.Tensor) -> tf.Tensor:
    """Back through dropout and softmax. `dropped` is the weights times the mask, so no mask is needed."""
    products = upstream * dropped
    return products - weights * tf.reduce_sum(products, axis=-1, keepdims=True)

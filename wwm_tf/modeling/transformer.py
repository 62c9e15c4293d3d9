"""One transformer layer."""

from collections.abc import Sequence

import tensorflow as tf

from wwm_tf.modeling import fusion
from wwm_tf.modeling.attention import attend
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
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
        config, heads = self.config, self._heads
        first_key, second_key, third_key = dropout_keys
        queries = self.query(readers) * self._head_size**-0.5
        # The key's bias would shift a whole row of scores, which softmax ignores. Leaving it out makes its
        # gradient exactly zero, and not rounding noise that the optimizer would scale up.
        keys = self.key.product(context)
        scores = tf.matmul(  # [batch, heads, reader length, context length]
            reader_layout.split_heads(queries, heads),
            context_layout.split_heads(keys, heads),
            transpose_b=True,
        )
        values = context_layout.split_heads(self.value(context), heads)
        attended = attend(scores, score_offsets, values, config.attention_probs_dropout_prob, first_key, fuse)
        states = self.attention_output(reader_layout.merge_heads(attended, heads), readers, second_key, fuse)
        inner = fusion.run(activate, fuse)(self.intermediate(states), config=config)
        return self.feed_forward_output(inner, states, third_key, fuse)

"""One transformer layer, and exBERT's pair of them."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.modeling import fusion
from wwm_tf.modeling.attention import attend
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.layers import Dense, ResidualOutput, ScopedLayer, activate
from wwm_tf.modeling.layout import Layout

_DROPOUT_SITES = 3
# The base starts with 95% of the say. An even gate would undo much of what it has learnt.
_FIRST_GATE_BIAS = 3.0


class TransformerLayer(ScopedLayer):
    def __init__(self, config: BertConfig, scope: str, is_extension: bool = False) -> None:
        super().__init__(config, scope)
        hidden, mark = config.hidden_size, "_ADD" * is_extension
        width, inner, self._heads = (
            (config.extension_hidden_size, config.extension_intermediate_size, config.extension_attention_heads)
            if is_extension
            else (hidden, config.intermediate_size, config.num_attention_heads)
        )
        self._head_size = width // self._heads
        self.query = Dense(config, f"{scope}/attention{mark}/self/query", hidden, width)
        self.key = Dense(config, f"{scope}/attention{mark}/self/key", hidden, width)
        self.value = Dense(config, f"{scope}/attention{mark}/self/value", hidden, width)
        self.attention_output = ResidualOutput(config, f"{scope}/attention{mark}/output", width)
        self.intermediate = Dense(config, f"{scope}/intermediate{mark}/dense", hidden, inner)
        self.feed_forward_output = ResidualOutput(config, f"{scope}/output{mark}", inner)

    def draw_keys(self, keys: DropoutKeys | None) -> list[tf.Tensor | None]:
        return [keys.next() if keys else None for _ in range(_DROPOUT_SITES)]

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


class ExtendedLayer(ScopedLayer):
    """A narrower layer beside the base's, and a gate that weighs the two for each token."""

    def __init__(self, config: BertConfig, scope: str) -> None:
        super().__init__(config, scope)
        self.base = TransformerLayer(config, scope)
        self.extension = TransformerLayer(config, scope, is_extension=True)
        self.gate = Dense(config, f"{scope}/gate_ADD", config.hidden_size, 1, bias=_FIRST_GATE_BIAS)

    def draw_keys(self, keys: DropoutKeys | None) -> list[tf.Tensor | None]:
        return self.base.draw_keys(keys) + self.extension.draw_keys(keys)

    def call(self, readers: tf.Tensor, *rest: Any) -> tf.Tensor:
        """Takes what a TransformerLayer does."""
        *shared, dropout_keys, fuse = rest
        base = self.base(readers, *shared, dropout_keys[:_DROPOUT_SITES], fuse)
        extension = self.extension(readers, *shared, dropout_keys[_DROPOUT_SITES:], fuse)
        return fusion.run(_gated, fuse)(self.gate(readers), base, extension)


def _gated(logits: tf.Tensor, base: tf.Tensor, extension: tf.Tensor) -> tf.Tensor:
    return extension + tf.sigmoid(logits) * (base - extension)

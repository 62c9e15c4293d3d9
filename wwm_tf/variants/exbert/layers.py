"""exBERT's embeddings for the added tokens, and its pair of transformer layers."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from wwm_tf.modeling import fusion
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.embeddings import EmbeddingStep
from wwm_tf.modeling.layers import Dense, ScopedLayer
from wwm_tf.modeling.layout import Layout
from wwm_tf.modeling.transformer import DROPOUT_SITES, TransformerLayer

# The base starts with a weight of 95%. An even gate would undo much of what it has learnt.
_FIRST_GATE_BIAS = 3.0


class AddedEmbeddings(EmbeddingStep):
    def __init__(self, config: BertConfig, added_tokens: int, has_quirks: bool) -> None:
        super().__init__(config, "bert/embeddings")
        self._has_quirks = has_quirks
        if added_tokens:
            self.added_table = self.variable("word_embeddings_ADD", added_tokens, config.hidden_size)

    def words(self, states: tf.Tensor, features: Mapping[str, tf.Tensor], layout: Layout) -> tf.Tensor:
        if self.added_table is None:
            return states
        ids = features["input_ids"]
        added = tf.gather(self.added_table, tf.maximum(ids - self.config.vocab_size, 0))
        if self._has_quirks:  # Each token also gets row 0 of the other table, and id 0 gets neither.
            return tf.where(ids[:, None] > 0, states + added, 0.0)
        return tf.where(ids[:, None] >= self.config.vocab_size, added, states)

    def segments(self, states: tf.Tensor, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.where(features["segment_ids"][:, None] > 0, states, 0.0) if self._has_quirks else states


class ExtendedLayer(ScopedLayer):
    """A narrower layer beside the base's, and a gate that weighs the two for each token."""

    def __init__(self, config: BertConfig, scope: str, sizes: tuple[int, int, int]) -> None:
        super().__init__(config, scope)
        self.base = TransformerLayer(config, scope)
        self.extension = TransformerLayer(config, scope, sizes, suffix="_ADD")
        self.gate = Dense(config, f"{scope}/gate_ADD", config.hidden_size, 1, bias=_FIRST_GATE_BIAS)

    def draw_keys(self, keys: DropoutKeys | None) -> list[tf.Tensor | None]:
        return self.base.draw_keys(keys) + self.extension.draw_keys(keys)

    def call(self, readers: tf.Tensor, *rest: Any) -> tf.Tensor:
        """Takes what a TransformerLayer does."""
        *shared, dropout_keys, fuse = rest
        base = self.base(readers, *shared, dropout_keys[:DROPOUT_SITES], fuse)
        extension = self.extension(readers, *shared, dropout_keys[DROPOUT_SITES:], fuse)
        return fusion.run(_gated, fuse)(self.gate(readers), base, extension)


def _gated(logits: tf.Tensor, base: tf.Tensor, extension: tf.Tensor) -> tf.Tensor:
    return extension + tf.sigmoid(logits) * (base - extension)

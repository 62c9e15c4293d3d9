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

# The gate first gives the base layer a weight of 95%. Equal weights would undo much of what the base has learnt.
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
    """The base layer, a narrower extension module beside it, and a gate that mixes their outputs for each token."""

    def __init__(self, config: BertConfig, scope: str, sizes: tuple[int, int, int]) -> None:
        super().__init__(config, scope)
        self.base = TransformerLayer(config, scope)
        self.extension = TransformerLayer(config, scope, sizes, suffix="_ADD")
        self.gate = Dense(config, f"{scope}/gate_ADD", config.hidden_size, 1, bias=_FIRST_GATE_BIAS)

    def draw_keys(self, keys: DropoutKeys | None) -> list[tf.Tensor | None]:
        return self.base.draw_keys(keys) + self.extension.draw_keys(keys)

    def call(self, queries: tf.Tensor, *rest: Any) -> tf.Tensor:
        """Takes the same arguments as a TransformerLayer."""
        *shared, dropout_keys, fuse = rest
        base = self.base(queries, *shared, dropout_keys[:DROPOUT_SITES], fuse)
        extension = self.extension(queries, *shared, dropout_keys[DROPOUT_SITES:], fuse)
        return fusion.run(_gated, fuse)(self.gate(queries), base, extension)


def _gated(logits: tf.Tensor, base: tf.Tensor, extension: tf.Tensor) -> tf.Tensor:
    return extension + tf.sigmoid(logits) * (base - extension)

"""The input layer of BERT."""

from collections.abc import Mapping

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import LayerNorm, ScopedLayer
from wwm_tf.modeling.layout import Layout, PaddedLayout


class EmbeddingStep(ScopedLayer):
    """The hook through which a variant changes the embeddings. Tensors are flat: [tokens] or [tokens, hidden]."""

    added_table: tf.Variable | None = None  # The embeddings of the tokens that the variant adds.

    def words(self, states: tf.Tensor, features: Mapping[str, tf.Tensor], layout: Layout) -> tf.Tensor:
        return states

    def segments(self, states: tf.Tensor, features: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return states


class Embeddings(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "bert/embeddings")
        hidden = config.hidden_size
        self.words = self.variable("word_embeddings", config.vocab_size, hidden)
        self.segments = self.variable("token_type_embeddings", config.type_vocab_size, hidden)
        self.positions = self.variable("position_embeddings", config.max_position_embeddings, hidden)
        self.norm = LayerNorm(config, f"{self.scope}/LayerNorm")
        self.steps: list[EmbeddingStep] = list(filter(None, (item.embedding_step(config) for item in config.variants)))

    @property
    def word_tables(self) -> list[tf.Variable]:
        return [self.words, *(step.added_table for step in self.steps if step.added_table is not None)]

    def call(self, inputs: dict[str, tf.Tensor], layout: Layout, keys: DropoutKeys | None) -> tf.Tensor:
        def flat(name: str) -> tf.Tensor:
            return layout.flatten(inputs[name][:, : layout.length])

        # Under XLA, a gather's gradient scatters thousands of rows into the few of a small table, one by one.
        avoids_scatter = keys is not None and isinstance(layout, PaddedLayout)
        look_up = _one_hot_rows if avoids_scatter else tf.gather
        added = (name for variant in self.config.variants for name in variant.input_features)
        features = {name: flat(name) for name in ("input_ids", "segment_ids", *added)}
        ids = features["input_ids"]
        if self.config.total_vocab_size > self.config.vocab_size:  # A variant's step looks up the added tokens.
            ids = tf.where(ids < self.config.vocab_size, ids, 0)
        tokens, segments = tf.gather(self.words, ids), look_up(self.segments, features["segment_ids"])
        for step in self.steps:
            tokens, segments = step.words(tokens, features, layout), step.segments(segments, features)
        if "position_ids" in inputs:
            positions = look_up(self.positions, flat("position_ids"))
        elif avoids_scatter:
            positions = tf.tile(self.positions[: layout.length], [layout.batch, 1])
        else:
            columns = tf.broadcast_to(tf.range(layout.length), [layout.batch, layout.length])
            positions = tf.gather(self.positions, layout.flatten(columns))
        return dropped(self.norm(tokens + segments + positions), self.config, keys)


def _one_hot_rows(table: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Computes tf.gather as a matrix product. [tokens] -> [tokens, hidden]"""
    return tf.matmul(tf.one_hot(ids, table.shape[0]), table)

"""The input layer of BERT, and what ChineseBERT and exBERT add to it."""

from collections.abc import Callable

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import Dense, LayerNorm, ScopedLayer
from wwm_tf.modeling.layout import CompactLayout, Layout, PaddedLayout
from wwm_tf.text import pinyin

_SYMBOL_SIZE = 128


class Embeddings(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "bert/embeddings")
        hidden, added = config.hidden_size, config.added_vocab_size
        self.words = self.variable("word_embeddings", config.vocab_size, hidden)
        self.added_words = self.variable("word_embeddings_ADD", added, hidden) if added else None
        self.segments = self.variable("token_type_embeddings", config.type_vocab_size, hidden)
        self.positions = self.variable("position_embeddings", config.max_position_embeddings, hidden)
        self.norm = LayerNorm(config, f"{self.scope}/LayerNorm")
        self.fusion = GlyphsAndSounds(config) if config.glyph_size else None

    @property
    def word_tables(self) -> list[tf.Variable]:
        return [table for table in (self.words, self.added_words) if table is not None]

    def call(self, inputs: dict[str, tf.Tensor], layout: Layout, keys: DropoutKeys | None) -> tf.Tensor:
        def flat(name: str) -> tf.Tensor:
            return layout.flatten(inputs[name][:, : layout.length])

        # Under XLA, a gather's gradient scatters thousands of rows into the few of a small table, one by one.
        avoids_scatter = keys is not None and isinstance(layout, PaddedLayout)
        look_up = _one_hot_rows if avoids_scatter else tf.gather
        ids, segment_ids = flat("input_ids"), flat("segment_ids")
        tokens, segments = self._word_states(ids), look_up(self.segments, segment_ids)
        if self.fusion:
            tokens = self.fusion(tokens, ids, flat("pinyin_ids"), isinstance(layout, CompactLayout))
        if self.config.has_exbert_quirks:
            segments = tf.where(segment_ids[:, None] > 0, segments, 0.0)
        if "position_ids" in inputs:
            positions = look_up(self.positions, flat("position_ids"))
        elif avoids_scatter:
            positions = tf.tile(self.positions[: layout.length], [layout.batch, 1])
        else:
            columns = tf.broadcast_to(tf.range(layout.length), [layout.batch, layout.length])
            positions = tf.gather(self.positions, layout.flatten(columns))
        return dropped(self.norm(tokens + segments + positions), self.config, keys)

    def _word_states(self, ids: tf.Tensor) -> tf.Tensor:
        if self.added_words is None:
            return tf.gather(self.words, ids)
        is_added = ids >= self.config.vocab_size
        base = tf.gather(self.words, tf.where(is_added, 0, ids))
        added = tf.gather(self.added_words, tf.where(is_added, ids - self.config.vocab_size, 0))
        if self.config.has_exbert_quirks:  # Each token also gets row 0 of the other table, and id 0 gets neither.
            return tf.where(ids[:, None] > 0, base + added, 0.0)
        return tf.where(is_added[:, None], added, base)


class GlyphsAndSounds(ScopedLayer):
    """ChineseBERT's fusion of a character's embedding with how it sounds and how it looks."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "bert/embeddings")
        hidden = config.hidden_size
        self.symbols = self.variable("pinyin_embeddings/embedding", len(pinyin.SYMBOLS), _SYMBOL_SIZE)
        self.kernel = self.variable("pinyin_embeddings/conv/kernel", 2, _SYMBOL_SIZE, hidden)
        self.bias = self.variable("pinyin_embeddings/conv/bias", hidden)
        # Saved with the weights, because a released model spells some syllables its own way.
        self.spellings = self.fixed("pinyin_embeddings/spellings", pinyin.spellings())
        self.glyphs = self.variable("glyph_embeddings/embedding", config.total_vocab_size, config.glyph_size)
        self.glyph_map = Dense(config, f"{self.scope}/glyph_map", config.glyph_size, hidden)
        self.fuse = Dense(config, f"{self.scope}/map_fc", 3 * hidden, hidden)

    def call(self, characters: tf.Tensor, ids: tf.Tensor, syllables: tf.Tensor, may_vary: bool) -> tf.Tensor:
        """Where shapes `may_vary`, each distinct character and syllable is computed only once."""

        def each(compute: Callable[[tf.Tensor], tf.Tensor], numbers: tf.Tensor) -> tf.Tensor:
            if not may_vary:
                return compute(numbers)
            distinct, places = tf.unique(numbers)
            return tf.gather(compute(distinct), places)

        looks = each(lambda numbers: self.glyph_map(tf.gather(self.glyphs, numbers)), ids)
        return self.fuse(tf.concat([characters, each(self._sounds, syllables), looks], axis=-1))

    def _sounds(self, syllables: tf.Tensor) -> tf.Tensor:
        """A convolution of width 2 and its maximum. There are only 32 symbols, so its kernel is applied to those."""
        spelled = tf.one_hot(tf.cast(tf.gather(self.spellings, syllables), tf.int32), len(pinyin.SYMBOLS))
        pairs = tf.concat([spelled[:, :-1], spelled[:, 1:]], axis=-1)  # [syllables, 7, 2 * symbols]
        effects = tf.reshape(tf.matmul(self.symbols, self.kernel), [pairs.shape[-1], -1])
        return tf.reduce_max(tf.matmul(pairs, effects), axis=1) + self.bias


def _one_hot_rows(table: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Gives what tf.gather does, as a matrix product. [tokens] -> [tokens, hidden]"""
    return tf.matmul(tf.one_hot(ids, table.shape[0]), table)

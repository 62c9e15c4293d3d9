"""ChineseBERT's embeddings."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.embeddings import EmbeddingStep
from wwm_tf.modeling.layers import Dense
from wwm_tf.modeling.layout import Layout, PaddedLayout
from wwm_tf.text import pinyin

_SYMBOL_SIZE = 128


class GlyphsAndSounds(EmbeddingStep):
    """Fuses a character's embedding with its pinyin embedding and its glyph embedding."""

    def __init__(self, config: BertConfig, glyph_size: int) -> None:
        super().__init__(config, "bert/embeddings")
        hidden = config.hidden_size
        self.symbols = self.variable("pinyin_embeddings/embedding", len(pinyin.SYMBOLS), _SYMBOL_SIZE)
        self.kernel = self.variable("pinyin_embeddings/conv/kernel", 2, _SYMBOL_SIZE, hidden)
        self.bias = self.variable("pinyin_embeddings/conv/bias", hidden)
        # These are saved with the weights, because a released model spells some syllables in its own way.
        self.spellings = self.fixed("pinyin_embeddings/spellings", pinyin.spellings())
        self.glyphs = self.variable("glyph_embeddings/embedding", config.total_vocab_size, glyph_size)
        self.glyph_map = Dense(config, f"{self.scope}/glyph_map", glyph_size, hidden)
        self.fuse = Dense(config, f"{self.scope}/map_fc", 3 * hidden, hidden)

    def words(self, states: tf.Tensor, features: Mapping[str, tf.Tensor], layout: Layout) -> tf.Tensor:
        def each(compute: Callable[[tf.Tensor], tf.Tensor], numbers: tf.Tensor) -> tf.Tensor:
            """Computes each distinct character or syllable only once, unless the shapes must be static."""
            if isinstance(layout, PaddedLayout):
                return compute(numbers)
            distinct, places = tf.unique(numbers)
            return tf.gather(compute(distinct), places)

        looks = each(lambda numbers: self.glyph_map(tf.gather(self.glyphs, numbers)), features["input_ids"])
        return self.fuse(tf.concat([states, each(self._sounds, features["pinyin_ids"]), looks], axis=-1))

    def _sounds(self, syllables: tf.Tensor) -> tf.Tensor:
        """Applies a convolution of width 2 and max pooling. The kernel is multiplied with the 32 symbols only once."""
        spelled = tf.one_hot(tf.cast(tf.gather(self.spellings, syllables), tf.int32), len(pinyin.SYMBOLS))
        pairs = tf.concat([spelled[:, :-1], spelled[:, 1:]], axis=-1)  # [syllables, 7, 2 * symbols]
        effects = tf.reshape(tf.matmul(self.symbols, self.kernel), [pairs.shape[-1], -1])
        return tf.reduce_max(tf.matmul(pairs, effects), axis=1) + self.bias

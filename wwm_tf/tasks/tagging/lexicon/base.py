"""The parts that all lexicon encoders share: their word vectors, and running in both directions.

An encoder is built from (config, lexicon, inputs, tags). Its call(states, matches, keys) maps
[batch, characters, inputs] to [batch, characters, output_size].
"""

from collections.abc import Sequence

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.matches import WORD_LENGTHS, Matches, as_float
from wwm_tf.tasks.tagging.recurrent import mirrored

SCOPE = "lexicon"
WORD_SIZE = 50


class WordVectors(ScopedLayer):
    """Sums the embeddings of all that is known about a word, so that a word unseen in training has a vector too."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, size: int) -> None:
        super().__init__(config, f"{SCOPE}/words")
        self._trained_words = lexicon.trained_words
        self.own = self.variable("own", max(lexicon.trained_words, 1), size)
        self.lengths = self.variable("lengths", WORD_LENGTHS, size)
        self.gazetteers = self.variable("gazetteers", lexicon.gazetteers, size)
        self.given = self.projection = None
        if lexicon.vector_size:
            self.given = self.variable("given", lexicon.words, lexicon.vector_size, is_trained=False)
            self.projection = self.variable("projection", lexicon.vector_size, size)

    def call(self, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        """Returns [batch, matches, size]."""
        has_own = matches.words < self._trained_words
        vectors = tf.gather(self.own, tf.where(has_own, matches.words, 0)) * as_float(has_own)[..., None]
        vectors += tf.gather(self.lengths, matches.length_ids)
        vectors += tf.matmul(matches.gazetteer_bits(self.gazetteers.shape[0]), self.gazetteers)
        if self.given is not None:
            vectors += tf.einsum("bmi,io->bmo", tf.gather(self.given, matches.words), self.projection)
        return dropped(vectors, self.config, keys)


def both_ways(layers: Sequence[ScopedLayer], states: tf.Tensor, words: list[tf.Tensor], matches: Matches) -> tf.Tensor:
    """Runs two forward layers, each with its own `words`. The second one gets the sentences in reverse."""
    forward = layers[0](states, words[0], matches)
    backward = layers[1](mirrored(states, matches.lengths), words[1], matches.mirrored())
    return tf.concat([forward, mirrored(backward, matches.lengths)], axis=-1)

"""What all lexicon encoders share: their interface, their word vectors, and reading both ways."""

from collections.abc import Sequence

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.matches import Matches, as_float
from wwm_tf.tasks.tagging.recurrent import mirrored

SCOPE = "lexicon"
WORD_SIZE = 50
LONGEST_TOLD = 5  # Longer words share one length's embedding.


class LexiconEncoder(ScopedLayer):
    """call(states, matches, keys) maps [batch, characters, inputs] to [batch, characters, output_size]."""

    output_size: int

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        self.lexicon = lexicon


class WordVectors(ScopedLayer):
    """A word's vector is a sum of what is known of it, so that even a word that training never saw has one."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, size: int) -> None:
        super().__init__(config, f"{SCOPE}/words")
        self._trained_words = lexicon.trained_words
        self.own = self.variable("own", max(lexicon.trained_words, 1), size)
        self.lengths = self.variable("lengths", LONGEST_TOLD, size)
        self.gazetteers = self.variable("gazetteers", lexicon.gazetteers, size)
        self.given = self.projection = None
        if lexicon.vector_size:
            self.given = self.variable("given", lexicon.words, lexicon.vector_size, is_trained=False)
            self.projection = self.variable("projection", lexicon.vector_size, size)

    def call(self, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        """[batch, matches, size]"""
        has_own = matches.words < self._trained_words
        vectors = tf.gather(self.own, tf.where(has_own, matches.words, 0)) * as_float(has_own)[..., None]
        vectors += tf.gather(self.lengths, length_rows(matches))
        vectors += tf.matmul(matches.gazetteer_bits(self.gazetteers.shape[0]), self.gazetteers)
        if self.given is not None:
            vectors += tf.einsum("bmi,io->bmo", tf.gather(self.given, matches.words), self.projection)
        return dropped(vectors, self.config, keys)


def length_rows(matches: Matches) -> tf.Tensor:
    return tf.clip_by_value(matches.sizes, 1, LONGEST_TOLD) - 1


def both_ways(
    directions: Sequence[ScopedLayer], states: tf.Tensor, words: Sequence[tf.Tensor], matches: Matches
) -> tf.Tensor:
    """Each direction is a forward reader with its own `words`. The second is given the sentences in reverse."""
    forward = directions[0](states, words[0], matches)
    backward = directions[1](mirrored(states, matches.lengths), words[1], matches.mirrored())
    return tf.concat([forward, mirrored(backward, matches.lengths)], axis=-1)

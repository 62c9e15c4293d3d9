"""SoftLexicon (Ma et al. 2020): each character pools its words in four sets: begin, middle, end and single."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE, WORD_SIZE, WordVectors
from wwm_tf.tasks.tagging.lexicon.matches import Matches, as_float
from wwm_tf.tasks.tagging.recurrent import BidirectionalRnn

_POOLS = 4


class SoftLexicon(ScopedLayer):
    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        self.words = WordVectors(config, lexicon, WORD_SIZE)
        self.no_word = self.variable("no_word", WORD_SIZE)
        self.lstm = BidirectionalRnn(config, SCOPE, inputs + _POOLS * WORD_SIZE, lexicon.size)
        self.output_size = 2 * lexicon.size

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        """A word's weight is its count plus one, normalised over all four sets. An empty set holds no_word."""
        words, frequencies = self.words(matches, keys), as_float(matches.counts + 1)[:, None]
        pools, total = [], 0.0
        for members in (*matches.roles(), matches.at(matches.firsts) & (matches.sizes[:, None] == 1)):
            weights = as_float(members) * frequencies
            is_empty = as_float(~tf.reduce_any(members, axis=-1, keepdims=True))
            pools.append(tf.matmul(weights, words) + is_empty * self.no_word)
            total += tf.reduce_sum(weights, axis=-1, keepdims=True) + is_empty
        return self.lstm(tf.concat([states, _POOLS * tf.concat(pools, axis=-1) / total], axis=-1), matches.layout)

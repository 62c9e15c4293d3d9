"""WC-LSTM (Liu et al. 2019): an LSTM reads each character with one summary of the words that end at it."""

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE, WORD_SIZE, WordVectors, both_ways
from wwm_tf.tasks.tagging.lexicon.matches import Matches, as_float, masked_softmax
from wwm_tf.tasks.tagging.recurrent import DIRECTIONS, Lstm

_DECISIVE = 1000.0  # With this gap between scores, softmax gives the lower one exactly zero.


class WcLstm(ScopedLayer):
    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        self.words = WordVectors(config, lexicon, WORD_SIZE)
        self.directions = [_Direction(config, lexicon, f"{SCOPE}/{name}", inputs) for name in DIRECTIONS]
        self.output_size = 2 * lexicon.size

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        return both_ways(self.directions, states, [self.words(matches, keys)] * 2, matches)


class _Direction(ScopedLayer):
    def __init__(self, config: BertConfig, lexicon: LexiconConfig, scope: str, inputs: int) -> None:
        super().__init__(config, scope)
        self._strategy = lexicon.strategy
        self.no_word = self.variable("no_word", WORD_SIZE)
        if lexicon.strategy == "attention":
            self.kernel = self.variable("attention/kernel", WORD_SIZE, WORD_SIZE)
            self.query = self.variable("attention/query_kernel", WORD_SIZE, 1)
        self.lstm = Lstm(config, scope, inputs + WORD_SIZE, lexicon.size)

    def call(self, states: tf.Tensor, words: tf.Tensor, matches: Matches) -> tf.Tensor:
        ends = matches.at(matches.lasts)
        summaries = tf.matmul(masked_softmax(self._scores(words, matches)[:, None], ends), words)
        summaries = tf.where(tf.reduce_any(ends, axis=-1, keepdims=True), summaries, self.no_word)
        return self.lstm(tf.concat([states, summaries], axis=-1), matches.layout)

    def _scores(self, words: tf.Tensor, matches: Matches) -> tf.Tensor:
        """Returns [batch, matches]. Every strategy is a softmax over some score."""
        if self._strategy == "attention":
            return tf.matmul(tf.tanh(tf.matmul(words, self.kernel)), self.query)[..., 0]
        return as_float(matches.sizes) * {"longest": _DECISIVE, "shortest": -_DECISIVE, "mean": 0.0}[self._strategy]

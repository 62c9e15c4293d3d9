"""Lattice LSTM (Zhang and Yang 2018): each word is a shortcut from its first character's cell to its last's."""

import functools

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.layers import Dense, ScopedLayer
from wwm_tf.tasks.tagging.head import LexiconConfig
from wwm_tf.tasks.tagging.lexicon.base import SCOPE, WORD_SIZE, WordVectors, both_ways
from wwm_tf.tasks.tagging.lexicon.matches import Matches, as_float
from wwm_tf.tasks.tagging.recurrent import DIRECTIONS


class Lattice(ScopedLayer):
    def __init__(self, config: BertConfig, lexicon: LexiconConfig, inputs: int, tags: int) -> None:
        super().__init__(config, SCOPE)
        self.words = WordVectors(config, lexicon, 2 * WORD_SIZE)  # Each direction has its own half.
        self.directions = [_Direction(config, lexicon, f"{SCOPE}/{name}", inputs) for name in DIRECTIONS]
        self.output_size = 2 * lexicon.size

    def call(self, states: tf.Tensor, matches: Matches, keys: DropoutKeys | None) -> tf.Tensor:
        return both_ways(self.directions, states, tf.split(self.words(matches, keys), 2, axis=-1), matches)


class _Direction(ScopedLayer):
    """The scan keeps the last few states and computes a word's cell where the word ends, so batching is exact."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig, scope: str, inputs: int) -> None:
        super().__init__(config, scope)
        self._lexicon, size = lexicon, lexicon.size
        self.character = Dense(config, f"{scope}/character", inputs, 3 * size)  # Input, output, candidate.
        self.character_recurrent = self.variable("character/recurrent_kernel", size, 3 * size)
        self.word = Dense(config, f"{scope}/word", WORD_SIZE, 3 * size)  # Input, forget, candidate.
        self.word_recurrent = self.variable("word/recurrent_kernel", size, 3 * size)
        self.share = Dense(config, f"{scope}/share", inputs, size)
        self.share_recurrent = self.variable("share/recurrent_kernel", size, size)

    def call(self, states: tf.Tensor, words: tf.Tensor, matches: Matches) -> tf.Tensor:
        # Each character has a few slots for the words that end at it.
        ends = tf.cast(matches.at(matches.lasts), tf.int32)
        bound = min(most := self._lexicon.most_at_a_character, matches.sizes.shape[1] or most)
        is_filled, chosen = tf.math.top_k(ends, matches.largest(tf.reduce_sum(ends, axis=-1), bound))
        memory = matches.largest(matches.sizes - 1, max(self._lexicon.longest_word - 1, 1))
        columns = (
            self.character(states),  # [batch, characters, 3 * size]
            self.share(states)[:, :, None],
            tf.gather(self.word(words), chosen, batch_dims=1),  # [batch, characters, slots, 3 * size]
            tf.one_hot(tf.gather(matches.sizes, chosen, batch_dims=1) - 2, memory),  # How far back the word began.
            as_float(is_filled)[..., None],
            tf.reduce_any(is_filled > 0, axis=-1, keepdims=True),
        )
        by_position = tuple(tf.experimental.numpy.swapaxes(column, 0, 1) for column in columns)
        batch, size = tf.shape(states)[0], self._lexicon.size
        first = (tf.zeros([batch, size]), tf.zeros([batch, size]), tf.zeros([batch, memory, 2 * size]))
        # Variables are read before the loop. A TPU cannot compile the gradient of one that is read inside it.
        kernels = [*map(tf.convert_to_tensor, (self.word_recurrent, self.share_recurrent, self.character_recurrent))]
        return tf.transpose(tf.scan(functools.partial(self._advance, kernels), by_position, first)[0], [1, 0, 2])

    def _advance(
        self, kernels: list[tf.Tensor], state: tuple[tf.Tensor, ...], column: tuple[tf.Tensor, ...]
    ) -> tuple[tf.Tensor, ...]:
        """The history, [batch, memory, 2 * size], holds the last states and cells, newest first."""
        (word_kernel, share_kernel, character_kernel), (hidden, cell, history) = kernels, state
        character_gates, share_gates, word_gates, beginnings, is_filled, has_words = column
        first_hidden, first_cell = tf.split(tf.matmul(beginnings, history), 2, axis=-1)  # [batch, slots, size]
        input_gate, forget_gate, candidate = _gates(word_gates + _product(first_hidden, word_kernel))
        word_cells = forget_gate * first_cell + input_gate * candidate
        shares = tf.exp(tf.sigmoid(share_gates + _product(word_cells, share_kernel))) * is_filled

        input_gate, output_gate, candidate = _gates(character_gates + tf.matmul(hidden, character_kernel))
        own_share = tf.exp(input_gate)
        total = own_share * candidate + tf.reduce_sum(shares * word_cells, axis=1)
        without_words = cell + input_gate * (candidate - cell)
        cell = tf.where(has_words, total / (own_share + tf.reduce_sum(shares, axis=1)), without_words)
        hidden = output_gate * tf.tanh(cell)
        newest = tf.concat([hidden, cell], axis=-1)[:, None]
        return hidden, cell, tf.ensure_shape(tf.concat([newest, history[:, :-1]], axis=1), history.shape)


def _product(slots: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Maps [batch, slots, inputs] to [batch, slots, outputs]. An einsum would be the largest cost of a step."""
    flat = tf.matmul(tf.reshape(slots, [-1, kernel.shape[0]]), kernel)
    return tf.reshape(flat, [tf.shape(slots)[0], tf.shape(slots)[1], kernel.shape[1]])


def _gates(logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    first, second, candidate = tf.split(logits, 3, axis=-1)
    return tf.sigmoid(first), tf.sigmoid(second), tf.tanh(candidate)

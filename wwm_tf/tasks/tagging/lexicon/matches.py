"""Describes the matched words of a batch, as masks between characters and words."""

import copy

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.layout import layout_of
from wwm_tf.tasks.tagging.head import MATCH_FEATURES

WORD_LENGTHS = 5  # Longer words share the embedding of this length.
_MASKED_SCORE = -1e9


class Matches:
    """Each mask is [batch, characters, matches]. It is false where the character or the match is padding."""

    def __init__(self, inputs: Batch, lengths: tf.Tensor, width: tf.Tensor | int, static_shapes: bool) -> None:
        """`lengths` counts the characters of each sentence, and `width` those of a row with its padding."""
        self.lengths, self.width, self.static_shapes = lengths, width, static_shapes
        spare = [[0, 0], [0, int(not static_shapes)]]  # A served batch may come with no column at all.
        count = None if static_shapes else _at_least_one(tf.reduce_sum(tf.sign(inputs["match_sizes"]), axis=1))
        # Each is [batch, matches]: a word's first character, its number of characters (zero for padding), its index
        # in the lexicon, a bit for each list that has it, and its count in the training text.
        features = (tf.pad(inputs[name], spare)[:, :count] for name in MATCH_FEATURES)
        self.firsts, self.sizes, self.words, self.gazetteers, self.counts = features
        self.lasts, self.is_real = self.firsts + self.sizes - 1, self.sizes > 0
        self.length_ids = tf.clip_by_value(self.sizes, 1, WORD_LENGTHS) - 1
        self.is_character = tf.range(width) < lengths[:, None]
        self.layout = layout_of(self.is_character, static_shapes)

    def between(self, firsts: tf.Tensor, lasts: tf.Tensor) -> tf.Tensor:
        """Returns the mask of the characters in these inclusive ranges. There is one range for each word."""
        places = tf.range(self.width)[:, None]
        is_inside = (firsts[:, None] <= places) & (places <= lasts[:, None])
        return is_inside & self.is_real[:, None] & self.is_character[:, :, None]

    def at(self, places: tf.Tensor) -> tf.Tensor:
        return self.between(places, places)

    def roles(self) -> list[tf.Tensor]:
        """Returns the masks of the words' first, middle and last characters. One-character words are in none."""
        firsts, lasts, is_long = self.firsts, self.lasts, self.sizes[:, None] > 1
        return [self.at(firsts) & is_long, self.between(firsts + 1, lasts - 1), self.at(lasts) & is_long]

    def gazetteer_bits(self, count: int) -> tf.Tensor:
        """Returns [batch, matches, count], with a one for each list that has the word."""
        return tf.cast(tf.bitwise.right_shift(self.gazetteers[..., None], tf.range(count)) % 2, tf.float32)

    def mirrored(self) -> "Matches":
        """Returns the matches for the reversed sentences."""
        other, last = copy.copy(self), self.lengths[:, None] - 1
        other.firsts, other.lasts = last - self.lasts, last - self.firsts
        return other

    def largest(self, values: tf.Tensor, bound: int) -> tf.Tensor | int:
        """Returns a size that is enough for all the `values`, none of which exceeds `bound`."""
        return bound if self.static_shapes else _at_least_one(values)


def as_float(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)


def masked_softmax(scores: tf.Tensor, is_seen: tf.Tensor) -> tf.Tensor:
    """Normalises over the last axis. The weights of a row that is wholly masked are meaningless."""
    return tf.nn.softmax(scores + tf.where(is_seen, 0.0, _MASKED_SCORE))


def _at_least_one(values: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(values), 1)

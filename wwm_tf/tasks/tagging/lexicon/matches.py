"""Where a batch's matched words lie, as masks between characters and words."""

import dataclasses

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.layout import Layout, layout_of
from wwm_tf.tasks.tagging.head import MATCH_FEATURES

_UNSEEN_SCORE = -1e9


@dataclasses.dataclass(frozen=True)
class Matches:
    """Each mask is [batch, characters, matches], and false for padding of either kind."""

    firsts: tf.Tensor  # [batch, matches], each word's first character
    sizes: tf.Tensor  # Likewise, its number of characters. Zero for padding.
    words: tf.Tensor  # Its place in the lexicon.
    gazetteers: tf.Tensor  # A bit for each list that has it.
    counts: tf.Tensor  # How often training saw it.
    lengths: tf.Tensor  # [batch], characters in each sentence
    width: tf.Tensor | int  # Characters in a row, padding included.
    static_shapes: bool

    @classmethod
    def of(cls, inputs: Batch, lengths: tf.Tensor, width: tf.Tensor | int, static_shapes: bool) -> "Matches":
        spare = [[0, 0], [0, int(not static_shapes)]]  # A served batch may come with no column at all.
        count = None if static_shapes else _at_least_one(tf.reduce_sum(tf.sign(inputs["match_sizes"]), axis=1))
        firsts, sizes, words, gazetteers, counts = (tf.pad(inputs[name], spare)[:, :count] for name in MATCH_FEATURES)
        return cls(firsts, sizes, words, gazetteers, counts, lengths, width, static_shapes)

    @property
    def lasts(self) -> tf.Tensor:
        return self.firsts + self.sizes - 1

    @property
    def is_real(self) -> tf.Tensor:
        return self.sizes > 0

    @property
    def is_character(self) -> tf.Tensor:
        return tf.range(self.width) < self.lengths[:, None]

    @property
    def layout(self) -> Layout:
        """Of the characters."""
        return layout_of(self.is_character, self.static_shapes)

    def between(self, firsts: tf.Tensor, lasts: tf.Tensor) -> tf.Tensor:
        """The mask of the characters in these inclusive ranges, of which each word has one."""
        places = tf.range(self.width)[:, None]
        is_inside = (firsts[:, None] <= places) & (places <= lasts[:, None])
        return is_inside & self.is_real[:, None] & self.is_character[:, :, None]

    def at(self, places: tf.Tensor) -> tf.Tensor:
        return self.between(places, places)

    def roles(self) -> list[tf.Tensor]:
        """The masks of words' beginnings, middles and ends. A word of one character has none of these."""
        is_long = self.sizes[:, None] > 1
        return [
            self.at(self.firsts) & is_long,
            self.between(self.firsts + 1, self.lasts - 1),
            self.at(self.lasts) & is_long,
        ]

    def gazetteer_bits(self, count: int) -> tf.Tensor:
        """[batch, matches, count]"""
        return tf.cast(tf.bitwise.right_shift(self.gazetteers[..., None], tf.range(count)) % 2, tf.float32)

    def mirrored(self) -> "Matches":
        """As they lie in the sentences read backward."""
        return dataclasses.replace(self, firsts=self.lengths[:, None] - 1 - self.lasts)

    def largest(self, values: tf.Tensor, bound: int) -> tf.Tensor | int:
        """A size that holds all the `values`, none of which exceeds `bound`."""
        return bound if self.static_shapes else _at_least_one(values)


def as_float(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)


def masked_softmax(scores: tf.Tensor, is_seen: tf.Tensor) -> tf.Tensor:
    """Over the last axis. A row that sees nothing gives weights that mean nothing."""
    return tf.nn.softmax(scores + tf.where(is_seen, 0.0, _UNSEEN_SCORE))


def _at_least_one(values: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.reduce_max(values), 1)

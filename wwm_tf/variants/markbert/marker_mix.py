"""Makes MarkBERT's mix of examples: it removes the markers from some, and replaces words in the others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from wwm_tf.pretraining.create import similar_words
from wwm_tf.pretraining.create.examples import token_features
from wwm_tf.text.matcher import ranges

NORMAL_SCORED_PROB = 0.15  # If all normal words were scored, they would far outnumber the replaced ones.


@dataclasses.dataclass(frozen=True)
class MarkerMix:
    marker_ids: Sequence[int]
    unmarked_prob: float
    replaced_word_prob: float
    tables: Sequence[similar_words.Replacements]  # Each class but "normal" has one. Without them, no word is replaced.

    def apply(self, features: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns the mix. If words are replaced, marker_labels has the class plus 1 at each scored marker, else 0."""
        ids = features["input_ids"]
        is_unmarked = random.random((len(ids), 1)) < self.unmarked_prob
        features = _without(np.isin(ids, self.marker_ids) & is_unmarked, features)
        ids, word_ids = features["input_ids"], features["word_ids"]
        is_marker, columns = np.isin(ids, self.marker_ids), np.arange(ids.shape[1], dtype=np.int32)
        word_starts = np.maximum.accumulate(np.where(np.diff(word_ids, prepend=0) != 0, columns, 0), axis=1)
        # For masking, a marker is a word of its own. Each word's number is now the column that it starts in.
        features["word_ids"] = np.where(is_marker, columns, word_starts) * (word_ids > 0)
        if self.tables:
            markers = np.flatnonzero(is_marker & (word_starts < columns))
            self._replace_words(features, markers, (columns - word_starts).take(markers), random)
        return features

    def _replace_words(
        self, features: dict[str, np.ndarray], markers: np.ndarray, sizes: np.ndarray, random: np.random.Generator
    ) -> None:
        """Takes the markers' positions in the flattened batch, and the number of tokens in the word before each."""
        ids = features["input_ids"]
        classes, tried = np.zeros(len(markers), np.uint8), random.random(len(markers)) < self.replaced_word_prob
        starts = (markers - sizes)[tried]
        keys = similar_words.keys_of(ids.ravel(), starts, sizes[tried])
        drawn = np.stack([table.draw(keys, random) for table in self.tables])  # [kinds, words]
        kinds = np.argmax((1 + random.random(drawn.shape)) * (drawn > 0), axis=0)  # Each kind is equally likely.
        similar_words.put(ids, starts, drawn[kinds, np.arange(len(keys))])
        classes[tried] = (kinds + 1) * drawn.any(axis=0)

        is_scored = (classes > 0) | (random.random(len(markers)) < NORMAL_SCORED_PROB)
        features["marker_labels"] = np.zeros(ids.shape, np.uint8)
        features["marker_labels"].put(markers[is_scored], classes[is_scored] + 1)
        # A wrong character must not be a target. Scored normal words are not masked either, or masks would leak labels.
        features["word_ids"].put(ranges((markers - sizes)[is_scored], sizes[is_scored] + 1), 0)


def _without(is_dropped: np.ndarray, features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Removes these tokens, closes the gaps, and pads each row at its end."""
    is_filled = np.arange(is_dropped.shape[1]) < (~is_dropped).sum(axis=1, keepdims=True)
    closed = {name: np.zeros_like(features[name]) for name in token_features(features)}
    for name, rows in closed.items():
        rows[is_filled] = features[name][~is_dropped]
    return features | closed

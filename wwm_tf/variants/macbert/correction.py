"""Masking as correction: a chosen word becomes a similar word or a random one, or stays. No [MASK] is used."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from wwm_tf.pretraining.create import blocks, similar_words
from wwm_tf.pretraining.create.similar_word_options import SimilarWordOptions
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.masking import Masking, NumpyOperations
from wwm_tf.pretraining.records.variant_hooks import Features
from wwm_tf.text.matcher import ranges
from wwm_tf.text.vocabulary import UNK, Vocabulary
from wwm_tf.variants.macbert import ngrams

SIMILAR_PROB, RANDOM_PROB = 0.8, 0.1  # The other chosen words stay as they are.
_MAX_RANDOM_WORD_LENGTH = 16

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Correction:
    usual: Masking  # It gives the budget, and the tokens that stand for text.
    tables: Sequence[similar_words.Replacements]  # A word's replacement comes from the first table that has one.
    homophones: similar_words.Replacements  # They are single characters, and respell a word that no table has.
    words_by_size: Mapping[int, np.ndarray]  # The distinct words of the corpus, as [words, size] token ids.

    @classmethod
    def of(cls, options: SimilarWordOptions, store: TokenStore, vocabulary: Vocabulary, usual: Masking) -> "Correction":
        codes = np.concatenate(store.sample(similar_words.SAMPLED_BLOCKS))
        ids, starts = blocks.ids_of(codes), np.flatnonzero(blocks.levels_of(codes))
        sizes = np.diff(starts, append=len(ids))
        distinct = {
            size: _distinct_rows(ids.take(starts[sizes == size, None] + np.arange(size)))
            for size in range(1, _MAX_RANDOM_WORD_LENGTH + 1)
        }
        short = [distinct[size] for size in range(1, similar_words.MAX_WORD_LENGTH + 1)]
        keys = np.concatenate([_keys_of(words) for words, _ in short])
        frequencies = np.concatenate([counts for _, counts in short])
        sound_alikes, synonyms = similar_words.sound_alikes_and_synonyms(options, vocabulary, keys, frequencies)

        homophones = similar_words.homophones(vocabulary, ids[: 0 if options.confusions == "synonyms" else None])

        has_synonym = np.isin(keys, synonyms.words)
        has_sound_alike = np.isin(keys, sound_alikes.words) & ~has_synonym
        by_meaning, by_sound = (frequencies[group].sum() / len(starts) for group in (has_synonym, has_sound_alike))
        is_respelled = np.logical_or.reduceat(np.isin(ids, homophones.words.astype(ids.dtype)), starts)
        is_respelled &= ~np.isin(similar_words.keys_of(ids, starts, sizes), keys[has_synonym | has_sound_alike])
        _log.info(
            f"Of the words in the text, {by_meaning:.0%} have a synonym, {by_sound:.0%} a sound-alike, and "
            f"{is_respelled.mean():.0%} can be respelled with homophones. A random word replaces the others."
        )
        known = {size: words[(words != vocabulary.ids[UNK]).all(axis=1)] for size, (words, _) in distinct.items()}
        words_by_size = {size: words for size, words in known.items() if len(words)}
        return cls(usual, (synonyms, sound_alikes), homophones, words_by_size)

    def apply(self, features: Features, random: np.random.Generator) -> Features:
        """Turns unmasked features into Google's."""
        ids, budgets = features["input_ids"], self.usual.budget(features["input_mask"], NumpyOperations())
        starts, sizes = ngrams.choose(features["word_ids"], budgets[:, 0], random)
        draws, shown = random.random(len(starts)), ids.copy()
        has_similar = draws < SIMILAR_PROB
        has_similar[has_similar] = self._put_similar(shown.reshape(-1), starts[has_similar], sizes[has_similar], random)
        is_random = (draws < SIMILAR_PROB + RANDOM_PROB) & ~has_similar
        self._put_random(shown.reshape(-1), starts[is_random], sizes[is_random], random)

        rows, columns = np.divmod(ranges(starts, sizes), ids.shape[1])
        is_used = np.arange(self.usual.max_predictions) < np.bincount(rows, minlength=len(ids))[:, None]
        positions, labels = np.zeros((2, *is_used.shape), np.int32)
        positions[is_used], labels[is_used] = columns, ids[rows, columns]
        masks = {"masked_lm_positions": positions, "masked_lm_ids": labels, "masked_lm_weights": is_used}
        return (
            {name: feature for name, feature in features.items() if name != "word_ids"} | masks | {"input_ids": shown}
        )

    def _put_similar(
        self, ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Replaces these words in the flat `ids`. Returns which of them had a similar word."""
        keys = similar_words.keys_of(ids, starts, sizes)
        drawn = np.zeros_like(keys)
        for table in self.tables:
            drawn = np.where(drawn > 0, drawn, table.draw(keys, random))
        similar_words.put(ids, starts, drawn)
        has_similar = drawn > 0
        others = np.flatnonzero(~has_similar)
        places = ranges(starts[others], sizes[others])
        respelled = self.homophones.draw(ids[places].astype(np.uint64), random)
        similar_words.put(ids, places, respelled)
        has_similar[np.repeat(others, sizes[others])[respelled > 0]] = True
        return has_similar

    def _put_random(self, ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> None:
        for size in np.unique(sizes).tolist():
            places = starts[sizes == size, None] + np.arange(size)
            words = self.words_by_size.get(size)
            drawn = ids[places] if words is None else random.choice(words, len(places))
            # A long word may be the only one of its size. Random tokens then stand in for a random word.
            is_same = (drawn == ids[places]).all(axis=1)
            drawn[is_same] = random.choice(self.usual.replacement_ids, drawn[is_same].shape)
            ids[places] = drawn


def _keys_of(words: np.ndarray) -> np.ndarray:
    count, size = words.shape
    return similar_words.keys_of(words.ravel(), np.arange(count) * size, np.full(count, size))


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns them with their counts. np.unique along an axis is several times slower."""
    rows = rows[np.lexsort(rows.T)]
    firsts = np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(axis=1))
    return rows[firsts], np.diff(firsts, append=len(rows))

"""Finds the words that can replace a marked word, for MarkBERT's replaced word detection."""

import logging
from collections.abc import Sequence

import numpy as np

from wwm_tf.pretraining.create import blocks, similar_words
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.options import MarkedRecordOptions

CLASSES = ("normal", "sound_alike", "synonym")

_log = logging.getLogger(__name__)


def replacement_tables(
    options: MarkedRecordOptions, store: TokenStore, vocabulary: Vocabulary, marker_ids: Sequence[int]
) -> list[similar_words.Replacements]:
    """Returns the table of sound-alikes and the table of synonyms for the corpus's marked words."""
    keys, frequencies = _marked_keys(store, marker_ids)
    tables = similar_words.sound_alikes_and_synonyms(options, vocabulary, keys, frequencies)
    counts = [len(np.unique(table.words)) for table in tables]
    words = len(similar_words.Spelling(vocabulary).words(keys))
    _log.info(f"Of {words:,} distinct words, {counts[0]:,} have a sound-alike and {counts[1]:,} a synonym.")
    if not any(counts):
        _log.warning("No word can be replaced, so detection has nothing to learn. Pass --sound_alikes_file.")
    return tables


def _marked_keys(store: TokenStore, marker_ids: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct keys of the marked words in a sample of the corpus, and how often each occurs."""
    found = []
    for block in store.sample(similar_words.SAMPLED_BLOCKS):
        ids, word_starts = blocks.ids_of(block), np.flatnonzero(blocks.levels_of(block))
        ends = np.flatnonzero(np.isin(ids, marker_ids))
        starts = word_starts[word_starts.searchsorted(ends) - 1]
        found.append(similar_words.keys_of(ids, starts, ends - starts))
    return np.unique(np.concatenate(found), return_counts=True)

"""Finds the words that can replace a word, for MarkBERT's replaced word detection.

A word is represented by a 64-bit key that packs its characters' ids, so that a whole batch is looked up at once. A
replacement is as long as its word. So the record keeps its shape, and the length does not reveal the label.
"""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.readers import synonyms, word_lists
from wwm_tf.text import characters, pinyin, segmenters
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.options import MarkedRecordOptions

CLASSES = ("normal", "sound_alike", "synonym")
MAX_WORD_LENGTH, _ID_BITS = 4, 16
_SAMPLED_BLOCKS = 64  # These have over ten million characters. A word that they lack is too rare to matter.
_SHIFTS = np.arange(MAX_WORD_LENGTH, dtype=np.uint64) * np.uint64(_ID_BITS)

_log = logging.getLogger(__name__)


def keys_of(ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the key for each of these ranges of the flat `ids`, or 0 if the range does not fit in a key."""
    offsets = np.arange(MAX_WORD_LENGTH)
    parts = ids.take(starts[:, None] + offsets, mode="clip").astype(np.uint64) * (offsets < sizes[:, None])
    fits = (sizes <= MAX_WORD_LENGTH) & (parts.max(axis=1, initial=0) < 1 << _ID_BITS)
    return (parts << _SHIFTS).sum(axis=1) * fits


def ids_of(keys: np.ndarray) -> np.ndarray:
    """Returns the token ids as [keys, MAX_WORD_LENGTH], with zeros after each word."""
    return (keys[:, None] >> _SHIFTS).astype(np.uint16)


@dataclasses.dataclass(frozen=True)
class Replacements:
    """Pairs of a word's key and a replacement's key, sorted by the word's."""

    words: np.ndarray
    others: np.ndarray
    totals: np.ndarray  # [pairs + 1], the running sum of the others' weights

    def draw(self, keys: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Returns a random replacement for each key, or 0 where there is none."""
        first, end = self.words.searchsorted(keys), self.words.searchsorted(keys, side="right")
        low, high = self.totals[first], self.totals[end]
        chosen = self.totals.searchsorted(low + (random.random(len(keys)) * (high - low)).astype(np.int64), "right") - 1
        return np.append(self.others, np.uint64(0))[np.where(end > first, chosen, -1)]


def check_word_files(options: MarkedRecordOptions) -> None:
    """Refuses a bad file before the corpus is read, which may take an hour."""
    if options.sound_alikes_file:
        word_lists.filled_lines(options.word_list(options.sound_alikes_file))
    if options.synonyms_file:
        synonyms.read_synonyms(options.word_list(options.synonyms_file), ())


def replacement_tables(
    options: MarkedRecordOptions, store: TokenStore, vocabulary: Vocabulary, marker_ids: Sequence[int]
) -> list[Replacements]:
    """Returns the table of sound-alikes and the table of synonyms for the corpus's marked words."""
    spelling, (keys, frequencies) = _Spelling(vocabulary), _marked_keys(store, marker_ids)
    words, sounds_path, synonyms_path = spelling.words(keys), options.sound_alikes_file, options.synonyms_file
    listed = word_lists.read_word_list(options.word_list(sounds_path)).words if sounds_path else []
    by_sound = _sound_alikes(words, listed) if options.confusions != "synonyms" else ()
    by_meaning = synonyms.read_synonyms(options.word_list(synonyms_path), set(words)) if synonyms_path else ()
    # Common words are drawn more often. Otherwise a word's rarity alone would reveal that it is a replacement.
    weights = collections.Counter(dict(zip(keys.tolist(), frequencies.tolist(), strict=True)))
    tables = [
        Replacements(firsts, others, np.cumsum([0, *(weights[key] + 1 for key in others.tolist())]))
        for firsts, others in map(spelling.table, (by_sound, by_meaning))
    ]
    counts = [len(np.unique(table.words)) for table in tables]
    if synonyms_path and not counts[1]:
        raise UserError(f"{synonyms_path}: gives no word of the corpus a synonym of the same length.")
    _log.info(f"Of {len(words):,} distinct words, {counts[0]:,} have a sound-alike and {counts[1]:,} a synonym.")
    if not any(counts):
        _log.warning("No word can be replaced, so detection has nothing to learn. Pass --sound_alikes_file.")
    return tables


class _Spelling:
    """Converts between keys and words, for the Chinese characters that the vocabulary has."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids = {
            token: index
            for token, index in vocabulary.ids.items()
            if len(token) == 1 and characters.is_ideograph(token) and 0 < index < 1 << _ID_BITS
        }
        self._characters = {index: token for token, index in self._ids.items()} | {0: ""}

    def words(self, keys: np.ndarray) -> list[str]:
        ids = ids_of(keys[keys > 0])
        known = ids[np.isin(ids, [*self._characters]).all(axis=1)]
        return ["".join(map(self._characters.__getitem__, word)) for word in known.tolist()]

    def table(self, pairs: Iterable[tuple[str, str]]) -> np.ndarray:
        """Returns sorted keys, [2, pairs]. A word's traditional or simplified form is correct, so it is left out."""
        known = "".join(self._ids)
        plain = str.maketrans(known, segmenters.simplified(known))
        alike = ((word, other) for word, other in pairs if len(word) == len(other))
        usable = ((word, other) for word, other in alike if word.translate(plain) != other.translate(plain))
        keys = np.array([(self._key(word), self._key(other)) for word, other in usable], np.uint64).reshape(-1, 2)
        return np.unique(keys[keys.all(axis=1)], axis=0).T.copy()

    def _key(self, word: str) -> int:
        ids = [self._ids.get(character, 0) for character in word]
        return sum(index << _ID_BITS * place for place, index in enumerate(ids)) if all(ids) else 0


def _marked_keys(store: TokenStore, marker_ids: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct keys of the marked words in a sample of the corpus, and how often each occurs."""
    found = []
    for block in store.sample(_SAMPLED_BLOCKS):
        ids, word_starts = blocks.ids_of(block), np.flatnonzero(blocks.levels_of(block))
        ends = np.flatnonzero(np.isin(ids, marker_ids))
        starts = word_starts[word_starts.searchsorted(ends) - 1]
        found.append(keys_of(ids, starts, ends - starts))
    return np.unique(np.concatenate(found), return_counts=True)


def _sound_alikes(words: list[str], listed: list[str]) -> Iterable[tuple[str, str]]:
    """Returns pairs of words that have the same syllables, whatever their tones."""
    pool = list(dict.fromkeys([*words, *(word for word in listed if len(word) <= MAX_WORD_LENGTH)]))
    sounds = pinyin.without_tones(pinyin.read("\n".join(pool))[0]).tolist()
    by_sound, start = collections.defaultdict(list), 0
    for word in pool:
        by_sound[tuple(sounds[start : start + len(word)])].append(word)
        start += len(word) + 1
    own = set(words)
    groups = (group for sound, group in by_sound.items() if all(sound))
    return ((word, other) for group in groups for word in group if word in own for other in group if other != word)

"""The words that can stand in for a word, for MarkBERT's replaced word detection.

A word is known by a key that packs its characters' ids, so that a whole batch is looked up at once. A stand-in
has its word's length: the record keeps its shape, and length is no clue.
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
from wwm_tf.readers.data_file import DataFile
from wwm_tf.text import characters, pinyin, segmenters
from wwm_tf.text.vocabulary import Vocabulary

CLASSES = ("normal", "sound_alike", "synonym")
MAX_WORD_LENGTH, _ID_BITS = 4, 16
_SAMPLED_BLOCKS = 64  # Over ten million characters. A word that they lack is too rare to matter.
_SHIFTS = np.arange(MAX_WORD_LENGTH, dtype=np.uint64) * np.uint64(_ID_BITS)

_log = logging.getLogger(__name__)


def keys_of(ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For these ranges of the flat `ids`. Zero for one that no key can hold."""
    offsets = np.arange(MAX_WORD_LENGTH)
    parts = ids.take(starts[:, None] + offsets, mode="clip").astype(np.uint64) * (offsets < sizes[:, None])
    fits = (sizes <= MAX_WORD_LENGTH) & (parts.max(axis=1, initial=0) < 1 << _ID_BITS)
    return (parts << _SHIFTS).sum(axis=1) * fits


def ids_of(keys: np.ndarray) -> np.ndarray:
    """[keys, MAX_WORD_LENGTH], with zeros after each word."""
    return (keys[:, None] >> _SHIFTS).astype(np.uint16)


@dataclasses.dataclass(frozen=True)
class Replacements:
    """Pairs of keys, sorted by the first."""

    words: np.ndarray
    others: np.ndarray
    totals: np.ndarray  # [pairs + 1], the running sum of the others' weights

    def draw(self, keys: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """One for each key, or zero where there is none."""
        first, end = self.words.searchsorted(keys), self.words.searchsorted(keys, side="right")
        low, high = self.totals[first], self.totals[end]
        chosen = self.totals.searchsorted(low + (random.random(len(keys)) * (high - low)).astype(np.int64), "right") - 1
        return np.append(self.others, np.uint64(0))[np.where(end > first, chosen, -1)]


@dataclasses.dataclass(frozen=True)
class ReplacementSources:
    uses_sound_alikes: bool
    sound_alikes_file: DataFile | None  # Words to draw on besides the corpus's own.
    synonyms_file: DataFile | None

    def check_files(self) -> None:
        """Before the corpus is read, which may take an hour."""
        if self.sound_alikes_file:
            word_lists.filled_lines(self.sound_alikes_file)
        if self.synonyms_file:
            synonyms.read_synonyms(self.synonyms_file, ())

    def tables(self, store: TokenStore, vocabulary: Vocabulary, marker_ids: Sequence[int]) -> list[Replacements]:
        """Sound-alikes, then synonyms, for the corpus's marked words."""
        spelling, (keys, frequencies) = _Spelling(vocabulary), _marked_keys(store, marker_ids)
        words = spelling.words(keys)
        listed = word_lists.read_word_list(self.sound_alikes_file).words if self.sound_alikes_file else []
        pairs = [
            spelling.table(_sound_alikes(words, listed) if self.uses_sound_alikes else ()),
            spelling.table(synonyms.read_synonyms(self.synonyms_file, set(words)) if self.synonyms_file else ()),
        ]
        # Common words stand in more often. Otherwise a word's rarity alone would tell that it was put in.
        weights = collections.Counter(dict(zip(keys.tolist(), frequencies.tolist(), strict=True)))
        tables = [
            Replacements(firsts, others, np.cumsum([0, *(weights[key] + 1 for key in others.tolist())]))
            for firsts, others in pairs
        ]
        counts = [len(np.unique(table.words)) for table in tables]
        if self.synonyms_file and not counts[1]:
            raise UserError(f"{self.synonyms_file}: gives no word of the corpus a synonym of its own length.")
        _log.info(f"Of {len(words):,} distinct words, {counts[0]:,} have a sound-alike and {counts[1]:,} a synonym.")
        if not any(counts):
            _log.warning("No word can be replaced, so detection has nothing to learn. Pass --sound_alikes_file.")
        return tables


class _Spelling:
    """Between keys and words of Chinese characters that the vocabulary has."""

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
        """[2, pairs] keys, sorted. The same word in the other script is no error, and so no stand-in."""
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
    """The distinct ones of a sample, and how often each occurs."""
    found = []
    for index in np.linspace(0, store.blocks - 1, min(store.blocks, _SAMPLED_BLOCKS)).astype(int):
        block = store.block(index)
        ids, word_starts = blocks.ids_of(block), np.flatnonzero(blocks.levels_of(block))
        ends = np.flatnonzero(np.isin(ids, marker_ids))
        starts = word_starts[word_starts.searchsorted(ends) - 1]
        found.append(keys_of(ids, starts, ends - starts))
    return np.unique(np.concatenate(found), return_counts=True)


def _sound_alikes(words: list[str], listed: list[str]) -> Iterable[tuple[str, str]]:
    """Words of the same syllables, whatever their tones."""
    pool = list(dict.fromkeys([*words, *(word for word in listed if len(word) <= MAX_WORD_LENGTH)]))
    sounds = pinyin.without_tones(pinyin.read("\n".join(pool))[0]).tolist()
    by_sound, start = collections.defaultdict(list), 0
    for word in pool:
        by_sound[tuple(sounds[start : start + len(word)])].append(word)
        start += len(word) + 1
    own = set(words)
    groups = (group for sound, group in by_sound.items() if all(sound))
    return ((word, other) for group in groups for word in group if word in own for other in group if other != word)

"""Finds the sound-alikes and the synonyms that can replace the words of a corpus.

A word is represented by a 64-bit key that packs its characters' ids, so that a whole batch is looked up at once. A
replacement is as long as its word. So the record keeps its shape, and the length does not reveal the change.
"""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.pretraining.create.similar_word_options import SimilarWordOptions
from wwm_tf.readers import synonyms, word_lists
from wwm_tf.text import characters, pinyin, segmenters
from wwm_tf.text.vocabulary import Vocabulary

MAX_WORD_LENGTH, _ID_BITS = 4, 16
SAMPLED_BLOCKS = 64  # These have over ten million characters. A word that they lack is too rare to matter.
_SHIFTS = np.arange(MAX_WORD_LENGTH, dtype=np.uint64) * np.uint64(_ID_BITS)


def keys_of(ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the key for each of these ranges of the flat `ids`, or 0 if the range does not fit in a key."""
    offsets = np.arange(MAX_WORD_LENGTH)
    parts = ids.take(starts[:, None] + offsets, mode="clip").astype(np.uint64) * (offsets < sizes[:, None])
    fits = (sizes <= MAX_WORD_LENGTH) & (parts.max(axis=1, initial=0) < 1 << _ID_BITS)
    return (parts << _SHIFTS).sum(axis=1) * fits


def ids_of(keys: np.ndarray) -> np.ndarray:
    """Returns the token ids as [keys, MAX_WORD_LENGTH], with zeros after each word."""
    return (keys[:, None] >> _SHIFTS).astype(np.uint16)


def put(ids: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> None:
    """Writes each key's word at its start in the flattened `ids`. The key 0 changes nothing."""
    new_ids = ids_of(keys)
    ids.put((starts[:, None] + np.arange(MAX_WORD_LENGTH))[new_ids > 0], new_ids[new_ids > 0])


@dataclasses.dataclass(frozen=True)
class Replacements:
    """Pairs of a word's key and a replacement's key, sorted by the word's."""

    words: np.ndarray
    others: np.ndarray
    totals: np.ndarray  # [pairs + 1], the running sum of the others' weights

    @classmethod
    def of(cls, pairs: np.ndarray, keys: np.ndarray, frequencies: np.ndarray) -> Self:
        """Common words are drawn more often. Otherwise a word's rarity alone would reveal that it is a replacement."""
        words, others = pairs
        weights = collections.Counter(dict(zip(keys.tolist(), frequencies.tolist(), strict=True)))
        return cls(words, others, np.cumsum([0, *(weights[key] + 1 for key in others.tolist())]))

    def draw(self, keys: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Returns a random replacement for each key, or 0 where there is none."""
        first, end = self.words.searchsorted(keys), self.words.searchsorted(keys, side="right")
        low, high = self.totals[first], self.totals[end]
        chosen = self.totals.searchsorted(low + (random.random(len(keys)) * (high - low)).astype(np.int64), "right") - 1
        return np.append(self.others, np.uint64(0))[np.where(end > first, chosen, -1)]


def check_word_files(options: SimilarWordOptions) -> None:
    """Refuses a bad file before the corpus is read, which may take an hour."""
    if options.sound_alikes_file:
        word_lists.filled_lines(options.word_list(options.sound_alikes_file))
    if options.synonyms_file:
        synonyms.read_synonyms(options.word_list(options.synonyms_file), ())


def sound_alikes_and_synonyms(
    options: SimilarWordOptions, vocabulary: Vocabulary, keys: np.ndarray, frequencies: np.ndarray
) -> list[Replacements]:
    """Returns these two tables. `keys` are the distinct words of the corpus, and `frequencies` are their counts."""
    spelling = Spelling(vocabulary)
    words, sounds_path, synonyms_path = spelling.words(keys), options.sound_alikes_file, options.synonyms_file
    listed = word_lists.read_word_list(options.word_list(sounds_path)).words if sounds_path else []
    by_sound = _sound_alikes(words, listed) if options.confusions != "synonyms" else ()
    by_meaning = synonyms.read_synonyms(options.word_list(synonyms_path), set(words)) if synonyms_path else ()
    tables = [Replacements.of(spelling.table(pairs), keys, frequencies) for pairs in (by_sound, by_meaning)]
    if synonyms_path and not len(tables[1].words):
        raise UserError(f"{synonyms_path}: gives no word of the corpus a synonym of the same length.")
    return tables


def homophones(vocabulary: Vocabulary, ids: np.ndarray) -> Replacements:
    """Returns a table of those characters of a text that share their usual syllable. A character's key is its id."""
    keys, frequencies = np.unique(ids[ids < 1 << _ID_BITS].astype(np.uint64), return_counts=True)
    spelling = Spelling(vocabulary)
    return Replacements.of(spelling.table(_sound_alikes(spelling.words(keys), [])), keys, frequencies)


class Spelling:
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

"""Finds the terms that a segmenter splits: sequences of its words that behave as one word.

A sequence scores well if it is frequent, if its parts occur together more than by chance (normalised pointwise mutual
information, Bouma 2009), and if many different words stand before and after it (branching entropy). A fragment of a
longer term fails the last test, and a common phrase fails the second.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from wwm_tf.pretraining.words import grammar
from wwm_tf.text import characters, segmenters
from wwm_tf.text.word_finder import WordFinder

_MAX_PARTS, _MAX_CHARACTERS = 6, 16
_MIN_COHESION, _MIN_ENTROPY = 0.3, 0.7
_BREAK = 0  # This is the id of all punctuation and line ends.
_SPACE_BESIDE_CHINESE = re.compile(r"(?<=[^!-~\s])\s+|\s+(?=[^!-~\s])")


@dataclasses.dataclass(frozen=True)
class _Words:
    text: str
    ids: np.ndarray  # [words]. The first and the last are breaks.
    starts: np.ndarray  # [words], the offset of each in the text
    spellings: list[str]  # By id, in simplified characters and lower case.

    @classmethod
    def of(cls, texts: list[str], segmenter: segmenters.Segmenter, has_spaced_words: bool) -> "_Words":
        numbers = collections.defaultdict[str, int](itertools.count(1).__next__, {"": _BREAK})
        gap = re.compile("\n" if has_spaced_words else r"\s")
        ids, starts, offset = [np.array([_BREAK])], [np.array([0])], 0
        for text in (f"{text}\n" for text in texts):
            edges = np.append(segmenters.word_starts(text, segmenter), [found.start() for found in gap.finditer(text)])
            edges = np.union1d(edges, [len(text)])
            plain = segmenters.simplified(characters.folded(text))
            words = (plain[start:end].strip() for start, end in itertools.pairwise(edges.tolist()))
            ids.append(np.fromiter((numbers[word] if word.isalnum() else _BREAK for word in words), np.int32))
            starts.append(edges[:-1] + offset)
            offset += len(text)
        whole = "\n".join([*texts, ""])
        return cls(whole, np.concatenate(ids, dtype=np.int32), np.concatenate(starts, dtype=np.int32), list(numbers))


def find_terms(texts: list[str], segmenter: segmenters.Segmenter, has_spaced_words: bool, min_count: int) -> list[str]:
    """Returns the terms, the best first. Each is spelled as where it first occurs."""
    words, terms = _Words.of(texts, segmenter, has_spaced_words), dict[str, str]()
    scored = []
    for score, first, size in _candidates(words, min_count):
        parts = [words.spellings[index] for index in words.ids[first : first + size].tolist()]
        plain = "".join(parts)
        if len(plain) <= _MAX_CHARACTERS and len(set(plain)) > 1 and any(map(characters.is_ideograph, plain)):
            written = words.text[words.starts[first] : words.starts[first + size]]
            scored.append((-score * grammar.weight(parts), plain, _SPACE_BESIDE_CHINESE.sub("", written.strip())))
    for _, plain, written in sorted(scored):
        terms.setdefault(plain, written)  # The segmenter may cut one term in several ways.
    return list(terms.values())


def count_terms(terms: list[str], texts: Iterable[str]) -> list[int]:
    """Returns how often each term occurs, also inside a longer one."""
    find, counts = WordFinder(terms, overlapping=True), np.zeros(len(terms), np.int64)
    for text in texts:
        counts += np.bincount(find(text)[:, 0], minlength=len(terms))
    return counts.tolist()


def _candidates(words: _Words, min_count: int) -> Iterator[tuple[float, int, int]]:
    """Yields the score of each sequence of words that passes all tests, its first place, and its number of words."""
    ids, kinds = words.ids, len(words.spellings)
    frequencies = np.bincount(ids, minlength=kinds).astype(np.int32)
    is_usable = frequencies >= min_count
    is_usable[is_usable] = [*map(grammar.can_be_in_term, itertools.compress(words.spellings, is_usable))]
    # For each number of words, this has the count of the sequence that starts at each place, or 0 if it is unusable.
    counts_at = {1: (frequencies * is_usable)[ids]}
    places = np.flatnonzero(counts_at[1])
    sequences = ids[places].astype(np.int64)
    for size in range(2, _MAX_PARTS + 1):
        goes_on = counts_at[size - 1][places + 1] >= min_count
        places, sequences = places[goes_on], sequences[goes_on]
        keys = sequences * kinds + ids[places + size - 1]
        _, firsts, sequences, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        counts_at[size], firsts = np.zeros(len(ids), np.int32), places[firsts]
        counts_at[size][places] = counts[sequences]

        # A sequence is as cohesive as its weakest joint.
        joints = [counts_at[cut][firsts] / len(ids) * counts_at[size - cut][firsts + cut] for cut in range(1, size)]
        cohesion = np.log(counts / np.max(joints, axis=0)) / np.log(len(ids) / counts)
        sides = (_entropy(sequences, ids[places + shift], counts, kinds) for shift in (-1, size))
        entropy = np.minimum(*sides)
        is_kept = (counts >= min_count) & (cohesion >= _MIN_COHESION) & (entropy >= _MIN_ENTROPY)
        scores = cohesion * entropy * np.log(counts)
        yield from zip(scores[is_kept].tolist(), firsts[is_kept].tolist(), itertools.repeat(size))

        is_common = counts[sequences] >= min_count
        places, sequences = places[is_common], sequences[is_common]


def _entropy(sequences: np.ndarray, neighbours: np.ndarray, counts: np.ndarray, kinds: int) -> np.ndarray:
    """Returns the entropy of each sequence's neighbours. Each break counts as a new word, since it ends any term."""
    pairs, repeats = np.unique((sequences * kinds + neighbours)[neighbours != _BREAK], return_counts=True)
    return np.log(counts) - np.bincount(pairs // kinds, repeats * np.log(repeats), len(counts)) / counts

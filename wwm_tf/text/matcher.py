"""Finds the words of a list in a text."""

import itertools
from collections.abc import Iterable

import ahocorasick_rs
import numpy as np

from wwm_tf.text import characters


class Matcher:
    """Finds every occurrence if `overlapping`. Otherwise it takes the longest word at each place, left to right."""

    def __init__(self, words: Iterable[str], overlapping: bool = False) -> None:
        kind = ahocorasick_rs.MatchKind.Standard if overlapping else ahocorasick_rs.MatchKind.LeftmostLongest
        # The library's default, a DFA, takes gigabytes for a million words.
        compact = ahocorasick_rs.Implementation.ContiguousNFA
        listed = list(words)
        self._places = np.array(sorted(range(len(listed)), key=listed.__getitem__), np.int64)
        in_order = [listed[place] for place in self._places.tolist()]  # Sorted words build twice as fast.
        self._automaton = ahocorasick_rs.AhoCorasick(in_order, kind, store_patterns=False, implementation=compact)
        self._overlapping = overlapping

    def __call__(self, text: str) -> np.ndarray:
        """Returns [matches, 3]: each word's index in the list, and its half-open span."""
        found = self._automaton.find_matches_as_indexes(characters.encodable(text), self._overlapping)
        matches = np.fromiter(itertools.chain.from_iterable(found), np.int64, 3 * len(found)).reshape(-1, 3)
        matches[:, 0] = self._places[matches[:, 0]]
        return matches


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the numbers of all these ranges in one array."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())

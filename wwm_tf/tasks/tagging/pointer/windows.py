"""Divides a long sentence into windows, so that every entity lies whole in at least one of them."""

import bisect
import dataclasses
from typing import Self

import numpy as np

_LEAST_OVERLAP, _LEAST_STEP = 1 / 4, 1 / 8  # Both are shares of a window. The second bounds the work.


@dataclasses.dataclass(frozen=True)
class Windows:
    """Window n holds the characters from firsts[n] up to ends[n]. Both lists are sorted."""

    firsts: list[int]
    ends: list[int]

    @classmethod
    def over(cls, first_tokens: np.ndarray, room: int, longest_entity: int) -> Self:
        """`first_tokens` holds the index of each character's first token, and a window has `room` for tokens."""
        firsts, ends = [0], [int(first_tokens.searchsorted(room))]
        while ends[-1] < len(first_tokens):
            size = ends[-1] - firsts[-1]
            overlap = max(int(size * _LEAST_OVERLAP), longest_entity - 1)
            firsts.append(firsts[-1] + max(size - overlap, int(size * _LEAST_STEP), 1))
            ends.append(int(first_tokens.searchsorted(first_tokens[firsts[-1]] + room)))
        return cls(firsts, ends)

    def holding(self, start: int, end: int) -> range:
        """Returns the windows that hold the whole of a span."""
        return range(bisect.bisect_left(self.ends, end), bisect.bisect_right(self.firsts, start))

    def judge_of(self, start: int, end: int) -> int:
        """Returns the window that decides on a span, which is the one that cuts off the least of its context."""

        def context(window: int) -> float:
            before = start - self.firsts[window] if window else np.inf
            return min(before, self.ends[window] - end if self.ends[window] < self.ends[-1] else np.inf)

        return max(self.holding(start, end), key=context)

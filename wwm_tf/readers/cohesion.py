"""Tells whether consecutive lines belong together, as in a document, or are unrelated, as in a file of reviews.

In a document, a line shares more words with the next line than with one further away. In a list of texts, it does not.
The other line is only a little further away, so that a list that is sorted by label or by topic is still a list.
"""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Self

FEWEST_LINES = 10
_QUICK_LINES, _SAMPLED_LINES, _SAMPLED_CHARACTERS = 60, 1000, 200
SHORT_TEXT_LINES = 30  # In a shorter text, the other line is half of the text away.
_DISTANCES = (10, 14, 18)
_TERM = re.compile(r"(?=([\u3400-\u9fff]{2}|\b[A-Za-z]{3,20}\b))")  # Pairs of ideographs stand in for words.
_TAG = re.compile(r"</?[A-Za-z][^<>]*+>?")
# Over 200 lines, statutes, news and encyclopedias score 0.39 or more. Reviews and other lists score 0.15 or less.
_RELATED, _UNRELATED = 0.3, 0.2


@dataclasses.dataclass(frozen=True)
class Cohesion:
    nearer: int = 0  # It counts the comparisons that the next line won.
    further: int = 0

    @classmethod
    def of(cls, lines: Sequence[str]) -> Self:
        quick = cls._compare(lines[:_QUICK_LINES])
        return quick if quick.score - quick.error > _RELATED else cls._compare(lines[:_SAMPLED_LINES])

    @classmethod
    def _compare(cls, lines: Sequence[str]) -> Self:
        # Tags and footers recur whatever the text is about.
        texts = dict.fromkeys(_TAG.sub("", line[:_SAMPLED_CHARACTERS]).strip() for line in lines)
        terms = [set(_TERM.findall(text)) for text in texts]

        def overlap(index: int, distance: int) -> float:
            other = terms[(index + distance) % len(terms)]
            return len(terms[index] & other) ** 2 / (len(other) or 1)

        nearer = further = 0
        distances = _DISTANCES if len(terms) >= SHORT_TEXT_LINES else [len(terms) // 2 + step for step in (-1, 0, 1)]
        for index in range(len(terms) - 1):
            near = overlap(index, 1)
            for far in (overlap(index, distance) for distance in distances):
                nearer, further = nearer + (near > far), further + (near < far)
        return cls(nearer, further)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.nearer + other.nearer, self.further + other.further)

    @property
    def score(self) -> float:
        """It is 0 if the order of the lines does not matter, and at most 1."""
        return (self.nearer - self.further) / max(self.nearer + self.further, 1)

    @property
    def error(self) -> float:
        """It is a little more than the score's standard error."""
        return math.sqrt(len(_DISTANCES) / max(self.nearer + self.further, 1))

    @property
    def is_related(self) -> bool:
        return self.score >= max(_RELATED, 2 * self.error)

    @property
    def is_unrelated(self) -> bool:
        return self.score + self.error < _UNRELATED

"""Holds the scores of a data set, and formats reports and predictions."""

import collections
import dataclasses
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    report: str  # The detailed report, as text.


@dataclasses.dataclass(frozen=True)
class Tally:
    """Counts how often each class is the true one, the predicted one, and both."""

    wanted: collections.Counter[str]
    predicted: collections.Counter[str]
    right: collections.Counter[str]

    @property
    def classes(self) -> list[str]:
        return in_label_order(self.wanted | self.predicted)

    def rates(self, name: str | None = None) -> tuple[float, float, float]:
        """Returns precision, recall and F1 of one class, or of all together. A rate with nothing to count is 0."""
        tallies = (self.wanted, self.predicted, self.right)
        wanted, predicted, right = (counts.total() if name is None else counts[name] for counts in tallies)
        return right / max(predicted, 1), right / max(wanted, 1), 2 * right / max(wanted + predicted, 1)

    def table(self, title: str) -> str:
        rows = [[name, *(f"{rate:.4f}" for rate in self.rates(name)), self.wanted[name]] for name in self.classes]
        total = ["all", *(f"{rate:.4f}" for rate in self.rates()), self.wanted.total()]
        return aligned([[title, "precision", "recall", "f1", "count"], *rows, total])


def in_label_order(labels: Iterable[str]) -> list[str]:
    """Sorts whole numbers by value, and then the other labels by code point."""
    return sorted(labels, key=lambda label: (int(label) if re.fullmatch(r"-?\d{1,19}", label) else math.inf, label))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Formats a table for a fixed-width font, in which a Chinese character takes two cells."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        first, *gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        lines.append("  ".join([row[0] + first, *(gap + cell for gap, cell in zip(gaps, row[1:], strict=True))]))
    return "\n".join(lines) + "\n"


def as_json(value: Any, indent: int | None = None) -> str:
    """Returns a line of JSON with readable Chinese. A lone surrogate, which UTF-8 cannot hold, stays escaped."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode(errors="backslashreplace").decode() + "\n"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)

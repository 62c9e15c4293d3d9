"""What scoring a data set gives, and the precision and recall of classes. Needs no TensorFlow."""

import collections
import dataclasses
import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    report: str  # The details, for people.


@dataclasses.dataclass(frozen=True)
class Tally:
    """How often each class was wanted, was predicted, and both."""

    wanted: collections.Counter[str]
    predicted: collections.Counter[str]
    right: collections.Counter[str]

    @property
    def classes(self) -> list[str]:
        return in_label_order(self.wanted | self.predicted)

    def rates(self, name: str | None = None) -> tuple[float, float, float]:
        """Precision, recall and F1 of one class, or of all together. Each is 0 where it has nothing to count."""
        wanted, predicted, right = (
            counts.total() if name is None else counts[name] for counts in (self.wanted, self.predicted, self.right)
        )
        return right / max(predicted, 1), right / max(wanted, 1), 2 * right / max(wanted + predicted, 1)

    def table(self, title: str) -> str:
        rows = [[name, *(f"{rate:.4f}" for rate in self.rates(name)), self.wanted[name]] for name in self.classes]
        total = ["all", *(f"{rate:.4f}" for rate in self.rates()), self.wanted.total()]
        return aligned([[title, "precision", "recall", "f1", "count"], *rows, total])


def in_label_order(labels: Iterable[str]) -> list[str]:
    """Whole numbers by value, then the rest by code point."""
    return sorted(labels, key=lambda label: (0, int(label), label) if _is_number(label) else (1, 0, label))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """A table for a fixed-width font, in which a Chinese character takes two cells."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        first, *gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        lines.append("  ".join([row[0] + first, *(gap + cell for gap, cell in zip(gaps, row[1:], strict=True))]))
    return "\n".join(lines) + "\n"


def as_json(value: Any, indent: int | None = None) -> str:
    """With Chinese left readable. Half a surrogate pair, which UTF-8 cannot hold, stays an escape."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode(errors="backslashreplace").decode() + "\n"


def _is_number(label: str) -> bool:
    return len(label) < 20 and label.removeprefix("-").isdecimal()


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)

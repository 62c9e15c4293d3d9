"""Shuffles more rows than memory holds."""

import os
from collections.abc import Iterator

import numpy as np

ROWS_IN_MEMORY = 2_000_000


class DiskShuffle:
    """Deals rows at random into piles that fit in memory, then shuffles each. Every order is equally likely."""

    def __init__(self, path: str, dtype: np.dtype) -> None:
        self._path, self._dtype = path, dtype
        self.count = 0

    def add(self, rows: np.ndarray) -> None:
        _append(self._path, rows)
        self.count += len(rows)

    def shuffled(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Yields the piles. Together they hold each row once."""
        piles = [f"{self._path}.{index}" for index in range(-(-self.count // ROWS_IN_MEMORY))]
        for start in range(0, self.count, ROWS_IN_MEMORY):
            rows = np.fromfile(self._path, self._dtype, ROWS_IN_MEMORY, offset=start * self._dtype.itemsize)
            sizes = random.multinomial(len(rows), np.full(len(piles), 1 / len(piles)))
            dealt = np.split(rows.take(random.permutation(len(rows))), np.cumsum(sizes)[:-1])
            for pile, share in zip(piles, dealt, strict=True):
                _append(pile, share)
        for pile in piles:
            rows = np.fromfile(pile, self._dtype)
            os.remove(pile)
            yield rows.take(random.permutation(len(rows)))


def _append(path: str, rows: np.ndarray) -> None:
    with open(path, "ab") as stream:
        stream.write(rows.tobytes())  # The error from tofile() would not say that the disk is full.

"""Finds what repeats among more hashes than memory holds."""

from collections.abc import Iterable, Iterator

import numpy as np

from wwm_tf.io.spool import Spool

ROWS_IN_MEMORY = 1_000_000
_PILES = 256


def later_copies(hashes: Iterable[np.ndarray], count: int, folder: str | None) -> np.ndarray:
    """Returns a bit for each of `count` hashes, in little-endian order. It is set if an earlier hash is the same."""
    bits = np.zeros(count // 8 + 1, np.uint8)

    def keep_first(hashes: np.ndarray, indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distinct, first = np.unique(hashes, return_index=True)
        copies = np.delete(indexes, first)
        np.bitwise_or.at(bits, copies >> 3, (1 << (copies & 7)).astype(np.uint8))
        return distinct, indexes[first]

    def numbered() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        done = 0
        for some in _regrouped(hashes):
            yield keep_first(some, np.arange(done, done := done + len(some)))

    for pile in _piles(numbered(), folder):
        keep_first(*pile)
    return bits


def frequent(hashes: Iterable[np.ndarray], least: int, folder: str | None) -> np.ndarray:
    """Returns the hashes that occur at least so many times, sorted."""
    found = [np.zeros(0, np.uint64)]
    for pile, counts in _piles((np.unique(some, return_counts=True) for some in _regrouped(hashes)), folder):
        distinct, which = np.unique(pile, return_inverse=True)
        found.append(distinct[np.bincount(which, counts) >= least])
    return np.concatenate(found)


def _regrouped(arrays: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    held, size = [], 0
    for array in arrays:
        held.append(array)
        if (size := size + len(array)) >= ROWS_IN_MEMORY:
            yield np.concatenate(held)
            held, size = [], 0
    if size:
        yield np.concatenate(held)


def _piles(runs: Iterable[tuple[np.ndarray, ...]], folder: str | None) -> Iterator[tuple[np.ndarray, ...]]:
    """Takes runs of sorted hashes, with a value for each. Yields one range of hashes at a time, from all the runs."""
    spool, bounds = Spool[bytes](folder), np.arange(1, _PILES, dtype=np.uint64) * np.uint64(2**64 // _PILES)
    for hashes, values in runs:
        rows = np.stack([hashes.view(np.int64), values], axis=1)
        for pile in np.split(rows, np.searchsorted(hashes, bounds)):
            spool.append(pile.tobytes())
    for pile_index in range(_PILES):
        if content := b"".join(spool[index] for index in range(pile_index, len(spool), _PILES)):
            rows = np.frombuffer(content, np.int64).reshape(-1, 2)
            yield rows[:, 0].view(np.uint64), rows[:, 1]

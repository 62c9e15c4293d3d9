"""Cleans a corpus in bounded memory, and keeps the result on disk.

1. Workers remove the markup, and hash each line. The text and the hashes are stored.
2. The hashes alone decide which documents are copies, and which lines are boilerplate.
3. Each reading of the stored text leaves those out.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from wwm_tf.errors import counted
from wwm_tf.io.spool import Spool
from wwm_tf.readers.cleaning import batches, repeats
from wwm_tf.readers.cleaning.batches import Batch, Lines, Removed
from wwm_tf.readers.cleaning.boilerplate import find_boilerplate, find_in

type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_EXAMPLE_CHARACTERS = 40


class CleanedText:
    def __init__(
        self,
        files: Iterable[tuple[bool, Iterable[str]]],
        folder: str | None,
        mapper: Mapper,
        removes_markup: bool,
        removes_duplicates: bool,
        removes_boilerplate: bool,
    ) -> None:
        """`files` is as for `batches.gather`. `mapper` works like `map`, and may use other processes."""
        self._folder, self._batches, self._lines = folder, Spool[Batch](folder), Spool[Lines](folder)
        self._kept: list[np.ndarray] = []  # Each batch has a bit for each of its lines.
        self.markup, self.duplicates, self.boilerplate = Removed(), Removed(), Removed()
        for batch, lines, markup in mapper(functools.partial(batches.prepare, removes_markup), batches.gather(files)):
            self._batches.append(batch)
            self._lines.append(lines)
            self._kept.append(np.packbits(np.ones(len(lines.hashes), bool)))
            self.markup.add(markup)
        if removes_duplicates:  # This comes first, because every line of a document with many copies recurs.
            self._remove_duplicates()
        if removes_boilerplate:
            self._remove_boilerplate()
        if removes_duplicates and self.boilerplate.count:  # Copies may have differed only in their boilerplate.
            self._remove_duplicates()

    def read(self, on_progress: Callable[[float], object]) -> Iterator[str]:
        """Yields the lines, and an empty one after each document. `on_progress` is told the share that is done."""

        def lines_of(index: int) -> list[str]:
            batch, is_kept = self._batches[index], self._is_kept(index, len(self._lines[index].hashes))
            lines = batch.lines()
            if not is_kept.all():
                verdicts = iter(is_kept.tolist())
                lines = [line for line in lines if not line or next(verdicts)]
            on_progress((index + 1) / len(self._batches))
            return [*lines, ""] if batch.ends_document else lines

        return itertools.chain.from_iterable(map(lines_of, range(len(self._batches))))

    def summary(self) -> Iterator[str]:
        for removed, what, flag in (
            (self.markup, f"markup from {counted(self.markup.count, 'document')}", "markup"),
            (self.duplicates, counted(self.duplicates.count, "repeated document"), "duplicates"),
            (self.boilerplate, f"{counted(self.boilerplate.count, 'line')} of boilerplate", "boilerplate"),
        ):
            if removed.count:
                size, example = counted(removed.characters, "character"), removed.example[:_EXAMPLE_CHARACTERS]
                yield f"Removed {what} ({size}), such as {example!r}. --noremove_{flag} turns this off."

    def _remove_duplicates(self) -> None:
        counts = [len(lines.starts) for lines in self._remaining()]
        bits = repeats.later_copies(map(Lines.document_hashes, self._remaining()), sum(counts), self._folder)
        if not bits.any():
            return
        starts = itertools.accumulate(counts, initial=0)
        for index, (lines, start, count) in enumerate(zip(self._remaining(), starts, counts, strict=False)):
            unpacked = np.unpackbits(bits[start // 8 : (start + count) // 8 + 1], bitorder="little")
            is_copy = unpacked[start % 8 :][:count].astype(bool)
            self._remove(index, lines.spread(is_copy), int(is_copy.sum()), self.duplicates)

    def _remove_boilerplate(self) -> None:
        if len(hashes := find_boilerplate(self._remaining, self._folder)):
            for index, lines in enumerate(self._remaining()):
                is_boilerplate = find_in(hashes, lines.hashes)[0]
                self._remove(index, is_boilerplate, int(is_boilerplate.sum()), self.boilerplate)

    def _remove(self, index: int, is_removed: np.ndarray, count: int, total: Removed) -> None:
        """`is_removed` has a value for each line that the batch still has."""
        if not count:
            return
        sizes = self._lines[index].sizes
        is_kept = self._is_kept(index, len(sizes))
        removed = np.flatnonzero(is_kept)[is_removed]
        is_kept[removed] = False
        self._kept[index] = np.packbits(is_kept)
        example = total.example or [*filter(None, self._batches[index].lines())][removed[0]]
        total.add(Removed(count, int(sizes[removed].sum()), example))

    def _is_kept(self, index: int, lines: int) -> np.ndarray:
        return np.unpackbits(self._kept[index], count=lines).astype(bool)

    def _remaining(self) -> Iterator[Lines]:
        for index, lines in enumerate(self._lines):
            yield lines if (is_kept := self._is_kept(index, len(lines.hashes))).all() else lines.where(is_kept)

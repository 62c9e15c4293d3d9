"""Keeps values on disk for the time of one job."""

import array
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator


class Spool[T]:
    """A list in a temporary file. The file has no name, so nobody else can change it, and it never stays behind."""

    def __init__(self, folder: str | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # Closing the buffer would fail again if the disk is full.
        self._offsets = array.array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> T:
        start, end = self._offsets[index : index + 2]
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def append(self, value: T) -> None:
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        self._offsets.append(self._file.tell())

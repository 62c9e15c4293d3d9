"""The tokenized corpus, on disk: four bytes a token, or eight with pinyin, read back by position."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterable

import numpy as np

from wwm_tf.pretraining.create.blocks import ids_of


@dataclasses.dataclass(frozen=True)
class TokenStore:
    path: str
    block_starts: np.ndarray  # [blocks + 1]
    digest: str  # Of the ids.
    dtype: np.dtype

    @classmethod
    def write(cls, path: str, blocks: Iterable[np.ndarray]) -> "TokenStore":
        sizes, digest, dtype = [0], hashlib.sha256(), np.dtype(np.int32)
        with open(path, "wb") as stream:
            for block in filter(len, blocks):
                stream.write(block.data)
                sizes.append(len(block))
                dtype = block.dtype
                digest.update(ids_of(block).data)
        return cls(path, np.cumsum(sizes), digest.hexdigest()[:16], dtype)

    @property
    def blocks(self) -> int:
        return len(self.block_starts) - 1

    @property
    def tokens(self) -> int:
        return int(self.block_starts[-1])

    def block(self, index: int) -> np.ndarray:
        bounds = self.block_starts[index : index + 2]
        return self.read(bounds[:1], np.diff(bounds))

    def read(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """These ranges of marked tokens, end to end. A memory map would grow with the corpus; this does not."""
        firsts = np.flatnonzero(starts != np.append(-1, (starts + lengths)[:-1]))  # One read takes ranges that abut.
        sizes, offsets = (
            (part * self.dtype.itemsize).tolist() for part in (np.add.reduceat(lengths, firsts), starts[firsts])
        )
        with open(self.path, "rb") as stream:
            content = b"".join(map(os.pread, itertools.repeat(stream.fileno()), sizes, offsets))
        return np.frombuffer(content, self.dtype)

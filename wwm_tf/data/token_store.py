"""The tokenized corpus, on disk: four bytes a token, read back by position."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterable

import numpy as np

from wwm_tf.data.blocks import ids_of

_TOKEN_BYTES = 4


@dataclasses.dataclass(frozen=True)
class TokenStore:
    path: str
    block_starts: np.ndarray  # [blocks + 1]
    digest: str  # Of the ids.

    @classmethod
    def write(cls, path: str, blocks: Iterable[np.ndarray]) -> "TokenStore":
        sizes, digest = [0], hashlib.sha256()
        with open(path, "wb") as stream:
            for block in filter(len, blocks):
                stream.write(block.data)
                sizes.append(len(block))
                digest.update(ids_of(block).data)
        return cls(path, np.cumsum(sizes), digest.hexdigest()[:16])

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
        sizes, offsets = (lengths * _TOKEN_BYTES).tolist(), (starts * _TOKEN_BYTES).tolist()
        with open(self.path, "rb") as stream:
            content = b"".join(map(os.pread, itertools.repeat(stream.fileno()), sizes, offsets))
        return np.frombuffer(content, np.int32)

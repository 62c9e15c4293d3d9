"""The tokenized corpus, on disk: four bytes for each token and for each of its features. It is read by position."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterable, Mapping

import numpy as np

from wwm_tf.pretraining.create.blocks import ids_of


@dataclasses.dataclass(frozen=True)
class TokenStore:
    path: str
    block_starts: np.ndarray  # [blocks + 1]
    digest: str  # It covers only the token ids.
    columns: tuple[str, ...]  # The first is "codes". The others are the features that variants add.

    @classmethod
    def write(cls, path: str, blocks: Iterable[Mapping[str, np.ndarray]]) -> "TokenStore":
        sizes, digest, columns = [0], hashlib.sha256(), tuple[str, ...]()
        with open(path, "wb") as stream:
            for block in (block for block in blocks if len(block["codes"])):
                stream.write(np.stack([*block.values()], axis=1, dtype=np.int32).data)
                sizes.append(len(block["codes"]))
                columns = tuple(block)
                digest.update(ids_of(block["codes"]).astype(np.int32, copy=False).data)
        return cls(path, np.cumsum(sizes), digest.hexdigest()[:16], columns)

    @property
    def blocks(self) -> int:
        return len(self.block_starts) - 1

    def block(self, index: int) -> np.ndarray:
        bounds = self.block_starts[index : index + 2]
        return self.read(bounds[:1], np.diff(bounds))["codes"]

    def sample(self, count: int) -> list[np.ndarray]:
        """Returns the codes of at most `count` blocks, evenly spread over the corpus."""
        return [self.block(index) for index in np.linspace(0, self.blocks - 1, min(self.blocks, count)).astype(int)]

    def read(self, starts: np.ndarray, lengths: np.ndarray) -> dict[str, np.ndarray]:
        """Returns each column of these ranges, concatenated. With a memory map, memory would grow with the corpus."""
        firsts = np.flatnonzero(starts != np.append(-1, (starts + lengths)[:-1]))  # Adjacent ranges share one read.
        sizes, offsets = (np.stack([np.add.reduceat(lengths, firsts), starts[firsts]]) * 4 * len(self.columns)).tolist()
        with open(self.path, "rb") as stream:
            content = b"".join(map(os.pread, itertools.repeat(stream.fileno()), sizes, offsets))
        return dict(zip(self.columns, np.frombuffer(content, np.int32).reshape(-1, len(self.columns)).T, strict=True))

"""Chooses the text that is kept back for evaluation.

The corpus is cut into passages of whole sentences, and both the cuts and the choice depend on the words
alone, not on their place. So where a corpus repeats a document, the same passages of every copy are held out.
"""

import dataclasses

import numpy as np

from wwm_tf.data import blocks
from wwm_tf.data.token_store import TokenStore
from wwm_tf.errors import UserError

_SAMPLED_BLOCKS = 16
_HASHES = 2.0**64


@dataclasses.dataclass(frozen=True)
class HeldOut:
    seed: int
    passage_tokens: int  # On average.
    threshold: int = 0  # Passages whose hash is no greater are held out.

    @classmethod
    def choose(cls, store: TokenStore, share: float, max_seq_length: int, seed: int) -> "HeldOut":
        """A rule that holds out about `share` of the tokens, and at least one passage."""
        indexes = np.linspace(0, store.blocks - 1, min(store.blocks, _SAMPLED_BLOCKS)).astype(int)
        sample = [store.block(index) for index in indexes]
        passage_tokens = 2 * max_seq_length
        while True:
            rule = cls(seed, passage_tokens)
            hashes, sizes = map(np.concatenate, zip(*map(rule._passages, sample), strict=True))
            distinct, which = np.unique(hashes, return_inverse=True)
            shares = np.cumsum(np.bincount(which, sizes)) / sizes.sum()
            last = int(np.abs(shares[:-1] - share).argmin()) if len(distinct) > 1 else 0
            if abs(shares[last] / share - 1) < 0.25 or passage_tokens == 1:
                break
            passage_tokens //= 2  # A small or repetitive corpus needs finer passages.
        if len(distinct) == 1:
            raise UserError("--eval_output_file: the corpus has only one distinct sentence; none can be held out.")
        return dataclasses.replace(rule, threshold=int(distinct[last]))

    def covers(self, block: np.ndarray) -> np.ndarray:
        """Whether each token of the block is held out."""
        hashes, sizes = self._passages(block)
        return np.repeat(hashes <= np.uint64(self.threshold), sizes)

    def _passages(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each passage's hash and size."""
        levels = blocks.levels_of(block)
        starts = np.flatnonzero(levels >= blocks.SENTENCE)
        sizes = np.diff(starts, append=len(block))
        ids = blocks.ids_of(block)
        id_hashes = _scramble(np.arange(ids.max() + 1, dtype=np.uint64) + np.uint64(self.seed << 32))
        sentences = _scramble(np.add.reduceat(id_hashes.take(ids), starts))
        is_cut = (levels[starts] == blocks.DOCUMENT) | (sentences / _HASHES < sizes / self.passage_tokens)
        cuts = np.flatnonzero(is_cut)
        return _scramble(np.add.reduceat(sentences, cuts)), np.add.reduceat(sizes, cuts)


def _scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's mix of 64 bits."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(31))

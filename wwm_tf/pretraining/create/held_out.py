"""Chooses the text that is held out for evaluation.

The corpus is cut into passages of whole sentences. Both the cuts and the choice depend only on the tokens, so
every copy of a document loses the same passages. A held-out sentence that recurs elsewhere is dropped there.
"""

import dataclasses
import functools
import hashlib

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.create.workers import Workers

_PASSAGE_TOKENS = 256  # This is the average.
_SHORTEST_LEAK = 8  # A sentence of fewer tokens is a common phrase, and leaks nothing if training has it too.
_SAMPLED_BLOCKS = 16


@dataclasses.dataclass(frozen=True)
class _Sentences:
    sizes: np.ndarray
    hashes: np.ndarray
    passage_hashes: np.ndarray  # For each sentence, this is the hash of its passage.

    @classmethod
    def of(cls, block: np.ndarray, seed: int, passage_tokens: int) -> "_Sentences":
        levels, ids = blocks.levels_of(block), blocks.ids_of(block)
        starts = np.flatnonzero(levels >= blocks.SENTENCE)
        sizes = np.diff(starts, append=len(block))
        id_hashes = _scramble(np.arange(ids.max() + 1, dtype=np.uint64) + np.uint64(seed << 32))
        hashes = _scramble(np.add.reduceat(id_hashes.take(ids), starts))
        is_cut = (levels[starts] == blocks.DOCUMENT) | (hashes / 2.0**64 < sizes / passage_tokens)
        passages = _scramble(np.add.reduceat(hashes, np.flatnonzero(is_cut)))
        return cls(sizes, hashes, passages[np.cumsum(is_cut) - 1])


@dataclasses.dataclass(frozen=True)
class HeldOut:
    seed: int
    passage_tokens: int
    threshold: int  # Passages whose hash is no greater are held out.
    sentences_path: str  # This file has the sorted hashes of the held-out sentences.
    digest: str  # It is the same for two commands that hold out the same text.

    @classmethod
    def choose(cls, store: TokenStore, share: float, seed: int, workers: Workers) -> "HeldOut":
        """Keeps about `share` of the tokens out of training, and at least one passage."""
        passage_tokens, threshold = _calibrate(store, share, seed)
        find = functools.partial(_held_out_sentences, store, seed, passage_tokens, threshold)
        hashes = np.unique(np.concatenate(list(workers.map(find, range(store.blocks))))).tobytes()
        with open(path := f"{store.path}.held_out", "wb") as stream:
            stream.write(hashes)
        return cls(seed, passage_tokens, threshold, path, hashlib.sha256(hashes).hexdigest()[:16])

    def split(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns whether each token of the block is for training, and whether it is for evaluation."""
        sentences = _Sentences.of(block, self.seed, self.passage_tokens)
        is_held_out = sentences.passage_hashes <= np.uint64(self.threshold)
        known = np.memmap(self.sentences_path, np.uint64, "r")
        recurs = known.take(np.searchsorted(known, sentences.hashes), mode="clip") == sentences.hashes
        is_trained = ~is_held_out & ~(recurs & (sentences.sizes >= _SHORTEST_LEAK))
        return np.repeat(is_trained, sentences.sizes), np.repeat(is_held_out, sentences.sizes)


def _calibrate(store: TokenStore, share: float, seed: int) -> tuple[int, int]:
    """Returns the passage size and the threshold at which a sample of the corpus loses `share` of its tokens."""
    sample, passage_tokens = np.concatenate(store.sample(_SAMPLED_BLOCKS)), _PASSAGE_TOKENS
    while True:
        sentences = _Sentences.of(sample, seed, passage_tokens)
        # A sentence leaves training with the first passage that holds a copy of it.
        distinct, copy_of = np.unique(sentences.hashes, return_inverse=True)
        first_passages = np.full(len(distinct), np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(first_passages, copy_of, sentences.passage_hashes)
        leaves_at = np.where(sentences.sizes >= _SHORTEST_LEAK, first_passages[copy_of], sentences.passage_hashes)
        thresholds, which = np.unique(leaves_at, return_inverse=True)
        shares = np.cumsum(np.bincount(which, sentences.sizes))[:-1] / len(sample)  # The last takes everything.
        if shares.size:
            best = np.abs(shares - share).argmin()
            if abs(shares[best] / share - 1) < 0.25 or passage_tokens == 1:
                return passage_tokens, int(thresholds[best])
        elif passage_tokens == 1:
            raise UserError("--eval_output_file: the corpus has only one distinct sentence, so none can be held out.")
        passage_tokens //= 2  # A small or repetitive corpus needs finer passages.


def _held_out_sentences(store: TokenStore, seed: int, passage_tokens: int, threshold: int, index: int) -> np.ndarray:
    sentences = _Sentences.of(store.block(index), seed, passage_tokens)
    return sentences.hashes[sentences.passage_hashes <= np.uint64(threshold)]


def _scramble(bits: np.ndarray) -> np.ndarray:
    """Hashes 64-bit integers with SplitMix64's mixing function."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(31))

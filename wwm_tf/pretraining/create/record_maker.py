"""The work that data creation hands to its workers once the corpus is tokenized.

Each piece of work has its own random seed, so the number of workers does not change the result.
"""

import dataclasses
import enum

import numpy as np

from wwm_tf.pretraining.create import examples
from wwm_tf.pretraining.create.held_out import HeldOut
from wwm_tf.pretraining.create.instances import Boundaries, InstanceSettings, make_instances
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.masking import NOISE_RANGE, Masking, NumpyOperations
from wwm_tf.pretraining.records import tfrecord
from wwm_tf.pretraining.records.variant_hooks import Features, RecordHooks, Transform

_PARTNER_BLOCKS = 3  # Random second segments come from the block itself and from this many random blocks.
_PLANNING, _SHUFFLING, _MASKING, _PACKING, _TRANSFORMING = range(5)


class Split(enum.IntEnum):
    TRAINING = 0
    HELD_OUT = 1


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive examples of one file."""

    path: str
    split: Split
    first_example: int  # It is counted over all the split's files.
    instances: np.ndarray


@dataclasses.dataclass(frozen=True)
class RecordMaker:
    store: TokenStore
    settings: InstanceSettings
    held_out: HeldOut | None
    variants: tuple[RecordHooks, ...]
    transforms: tuple[Transform, ...]
    masker: Transform | None
    packing: Packing | None
    cls_id: int
    sep_id: int
    seed: int

    def plan(self, work: tuple[int, tuple[int, ...]]) -> tuple[dict[Split, np.ndarray], int]:
        """Takes a block's index and the numbers of some copies. Returns their instances and training token count."""
        index, copies = work
        random = self._random(_PLANNING, index, copies[0])
        others = random.choice(self.store.blocks, min(_PARTNER_BLOCKS, self.store.blocks), replace=False)
        neighbours = sorted({index, *others.tolist()}) if self.settings.next_sentence else [index]
        boundaries = {block: self._boundaries(block) for block in neighbours}
        instances = {}
        for split, text in boundaries[index].items():
            partners = Boundaries.join([by_split[split] for by_split in boundaries.values()])
            instances[split] = make_instances(text, partners, self.settings, len(copies), random)
        return instances, int(np.diff(boundaries[index][Split.TRAINING].spans).sum()) * len(copies)

    def shuffling(self, split: Split) -> np.random.Generator:
        return self._random(_SHUFFLING, split)

    def serialize(self, chunks: tuple[Chunk, ...]) -> tuple[str, bytes, examples.Statistics]:
        """Returns the file's path, the records and their statistics. Only packing takes several chunks at once."""
        first, parts = chunks[0], list(map(self._features, chunks))
        features = parts[0]
        if self.packing:
            features = {name: np.concatenate([part[name] for part in parts]) for name in features}
            features = self.packing.apply(features, self._random(_PACKING, first.split, first.first_example))
        return first.path, tfrecord.serialize(features), examples.count(features, self.variants)

    def _features(self, chunk: Chunk) -> dict[str, np.ndarray]:
        length = self.settings.max_seq_length
        features = examples.build_features(self.store, chunk.instances, length, self.cls_id, self.sep_id)
        for index, transform in enumerate(self.transforms):
            features = transform(features, self._random(_TRANSFORMING + index, chunk.split, chunk.first_example))
        if self.masker:
            features = self.masker(features, self._random(_MASKING, chunk.split, chunk.first_example))
            features["masked_lm_weights"] = features["masked_lm_weights"].astype(np.float32)
        return features

    def _boundaries(self, index: int) -> dict[Split, Boundaries]:
        block, offset = self.store.block(index), self.store.block_starts[index]
        masks = self.held_out.split(block) if self.held_out else [np.ones(len(block), bool)]
        return {Split(split): Boundaries.of(block, is_included, offset) for split, is_included in enumerate(masks)}

    def _random(self, *coordinates: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *coordinates])


def mask(masking: Masking, features: Features, random: np.random.Generator) -> Features:
    rows, length = features["input_ids"].shape
    return masking.apply(features, _noise(random, rows, masking.noise_width(length)), NumpyOperations())


def _noise(random: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Returns uniform integers below NOISE_RANGE. Taking raw bits is faster than calling `random.integers`."""
    bits = random.bit_generator.random_raw((rows * width + 1) // 2).view(np.uint32)[: rows * width]
    bits //= 2**32 // NOISE_RANGE
    return bits.view(np.int32).reshape(rows, width)

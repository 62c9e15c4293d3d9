"""The work that data creation hands to its workers once the corpus is tokenized.

Every piece of work has a seed of its own, so the number of workers does not change the result.
"""

import dataclasses
import enum

import numpy as np

from wwm_tf.pretraining.create import examples
from wwm_tf.pretraining.create.boundaries import Boundaries
from wwm_tf.pretraining.create.held_out import HeldOut
from wwm_tf.pretraining.create.instances import InstanceSettings, make_instances
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.masking import NOISE_RANGE, Masking, NumpyOperations
from wwm_tf.pretraining.records import tfrecord
from wwm_tf.pretraining.records.variant_hooks import RecordHooks, Transform

_PARTNER_BLOCKS = 3  # Besides its own, a block draws random segments from this many, chosen at random.
_PLANNING, _SHUFFLING, _MASKING, _PACKING, _TRANSFORMING = range(5)


class Split(enum.IntEnum):
    TRAINING = 0
    HELD_OUT = 1


@dataclasses.dataclass(frozen=True)
class Plan:
    instances: dict[Split, np.ndarray]
    trained_tokens: int  # Over all copies.


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Examples that follow each other in one file."""

    path: str
    split: Split
    first_example: int  # Counted over all the split's files.
    instances: np.ndarray


@dataclasses.dataclass(frozen=True)
class RecordMaker:
    store: TokenStore
    settings: InstanceSettings
    held_out: HeldOut | None
    variants: tuple[RecordHooks, ...]
    transforms: tuple[Transform, ...]
    masking: Masking | None
    packing: Packing | None
    cls_id: int
    sep_id: int
    seed: int

    def plan(self, task: tuple[int, range]) -> Plan:
        """Some copies of one block's instances."""
        index, copies = task
        random = self._random(_PLANNING, index, copies.start)
        others = random.choice(self.store.blocks, min(_PARTNER_BLOCKS, self.store.blocks), replace=False)
        neighbours = sorted({index, *others.tolist()}) if self.settings.next_sentence else [index]
        boundaries = {block: self._boundaries(block) for block in neighbours}
        instances = {}
        for split, text in boundaries[index].items():
            partners = Boundaries.join([by_split[split] for by_split in boundaries.values()])
            instances[split] = make_instances(text, partners, self.settings, len(copies), random)
        return Plan(instances, int(np.diff(boundaries[index][Split.TRAINING].runs).sum()) * len(copies))

    def shuffling(self, split: Split) -> np.random.Generator:
        return self._random(_SHUFFLING, split)

    def serialize(self, stretches: tuple[Stretch, ...]) -> tuple[str, bytes, examples.Statistics]:
        """Stretches of one file. There are several only if they are to be packed together."""
        first, parts = stretches[0], list(map(self._features, stretches))
        features = parts[0]
        if self.packing:
            features = {name: np.concatenate([part[name] for part in parts]) for name in features}
            features = self.packing.apply(features, self._random(_PACKING, first.split, first.first_example))
        return first.path, tfrecord.serialize(features), examples.count(features, self.variants)

    def _features(self, stretch: Stretch) -> dict[str, np.ndarray]:
        length = self.settings.max_seq_length
        features = examples.build_features(self.store, stretch.instances, length, self.cls_id, self.sep_id)
        for index, transform in enumerate(self.transforms):
            features = transform(features, self._random(_TRANSFORMING + index, stretch.split, stretch.first_example))
        if self.masking:
            random = self._random(_MASKING, stretch.split, stretch.first_example)
            shape = (len(stretch.instances), self.masking.noise_width(length))
            features = self.masking.apply(features, _noise(random, *shape), NumpyOperations())
            features["masked_lm_weights"] = features["masked_lm_weights"].astype(np.float32)
        return features

    def _boundaries(self, index: int) -> dict[Split, Boundaries]:
        block, offset = self.store.block(index), self.store.block_starts[index]
        masks = self.held_out.split(block) if self.held_out else [np.ones(len(block), bool)]
        return {
            split: Boundaries.of(block, is_included, offset) for split, is_included in zip(Split, masks, strict=False)
        }

    def _random(self, *coordinates: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *coordinates])


def _noise(random: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """What random.integers(NOISE_RANGE) gives, straight from the raw bits."""
    bits = random.bit_generator.random_raw((rows * width + 1) // 2).view(np.uint32)[: rows * width]
    bits //= 2**32 // NOISE_RANGE
    return bits.view(np.int32).reshape(rows, width)

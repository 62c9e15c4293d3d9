"""Puts several examples into each record, so that a device with static shapes computes little padding."""

import bisect
import dataclasses
import math

import numpy as np

from wwm_tf.pretraining.create.examples import MASK_FEATURES, token_features

_MIN_EXAMPLES, _TOKENS_PER_EXAMPLE = 4, 16


@dataclasses.dataclass(frozen=True)
class Packing:
    max_examples: int
    mask_slots: int

    @classmethod
    def of(cls, length: int, masked_lm_prob: float) -> "Packing":
        max_examples = max(length // _TOKENS_PER_EXAMPLE, _MIN_EXAMPLES)
        # Each example keeps its own masks, and rounding may add one mask to its share.
        return cls(max_examples, min(math.ceil(length * masked_lm_prob) + max_examples, length))

    def apply(self, features: dict[str, np.ndarray], random: np.random.Generator) -> dict[str, np.ndarray]:
        """Takes one example per row. Returns one record per row, in random order, with position_ids added."""
        is_real = features["input_mask"] > 0
        lengths, length = is_real.sum(axis=1), is_real.shape[1]
        records = self._best_fit(lengths.tolist(), length)
        records = random.permutation(records.max() + 1)[records]
        order = np.argsort(records, kind="stable")  # Within a record, the examples keep their order.
        features, is_real = {name: rows[order] for name, rows in features.items()}, is_real[order]
        records, lengths = records[order], lengths[order]
        offsets = (np.cumsum(lengths) - lengths).astype(np.int32)
        offsets = (offsets - offsets[records.searchsorted(records)])[:, None]  # These count from the record's start.

        def joined(rows: np.ndarray, is_used: np.ndarray, width: int) -> np.ndarray:
            totals = np.bincount(records, is_used.sum(axis=1))
            result = np.zeros((len(totals), width), rows.dtype)
            result[np.arange(width) < totals[:, None]] = rows[is_used]
            return result

        positions = np.broadcast_to(np.arange(length, dtype=np.int32), is_real.shape)
        labels = features["next_sentence_labels"]
        packed = {
            "position_ids": joined(positions, is_real, length),
            "next_sentence_labels": joined(labels, np.ones(labels.shape, bool), self.max_examples),
        }
        if "word_ids" in features:  # Words of different examples must have different numbers.
            features["word_ids"] += offsets * (features["word_ids"] > 0)
        else:
            features["masked_lm_positions"] += offsets
            is_masked = features["masked_lm_weights"] > 0
            packed |= {name: joined(features[name], is_masked, self.mask_slots) for name in MASK_FEATURES}
        return packed | {name: joined(features[name], is_real, length) for name in token_features(features)}

    def _best_fit(self, lengths: list[int], length: int) -> np.ndarray:
        """Returns each example's record. Examples are placed longest first, in the fullest record that has room."""
        records = np.zeros(len(lengths), np.int64)
        counts: list[int] = []
        open_records: list[tuple[int, int]] = []  # This is a sorted list of (free positions, record).
        for example in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
            index = bisect.bisect_left(open_records, (lengths[example], 0))
            if index < len(open_records):
                room, record = open_records.pop(index)
            else:
                room, record = length, len(counts)
                counts.append(0)
            records[example] = record
            counts[record] += 1
            if counts[record] < self.max_examples:
                bisect.insort(open_records, (room - lengths[example], record))
        return records


def unpack(record: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Returns the examples of one masked record, without padding. A record that is not packed has one example."""
    length = int(record["input_mask"].sum())
    starts = np.flatnonzero(record["position_ids"][:length] == 0).tolist() if "position_ids" in record else [0]
    examples = []
    for slot, (start, end) in enumerate(zip(starts, [*starts[1:], length], strict=True)):
        positions = record["masked_lm_positions"]
        is_own = (record["masked_lm_weights"] > 0) & (positions >= start) & (positions < end)
        example = {name: record[name][start:end] for name in token_features(record)}
        example |= {name: record[name][is_own] for name in MASK_FEATURES}
        example["masked_lm_positions"] -= start
        examples.append(example | {"next_sentence_labels": record["next_sentence_labels"][slot : slot + 1]})
    return examples

"""A model's inputs held in memory without padding, and the batches that are cut from them."""

import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.errors import UserError
from wwm_tf.runtime.shuffling import permutation

MAX_TOKENS = 500_000_000  # A feature is one tensor, and a TPU's workers take at most 2 GB in one.
_ROWS_A_CHUNK = 4096  # A small array costs more than its content, so rows are joined as they come.


@dataclasses.dataclass(frozen=True)
class _Sequences:
    """One sequence a row, end to end."""

    values: tf.Tensor
    starts: tf.Tensor  # [rows]
    lengths: tf.Tensor  # [rows]
    longest: int
    has_one_a_token: bool
    exceeds_tokens: bool

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> "_Sequences":
        starts, sizes = (tf.constant(array, tf.int32) for array in (np.cumsum(lengths) - lengths, lengths))
        longest = max(int(lengths.max()), 1)
        return cls(
            tf.constant(values), starts, sizes, longest, bool(np.all(lengths == tokens)), bool(np.any(lengths > tokens))
        )

    def is_real(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        return tf.range(width) < tf.gather(self.lengths, rows)[..., None]

    def padded(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        """`width` is the tokens'. Any other feature gets no more room than it can need."""
        if not self.has_one_a_token:
            width = self.longest if self.exceeds_tokens else min(self.longest, width)
        places = tf.gather(self.starts, rows)[..., None] + tf.range(width)
        return tf.gather(self.values, tf.where(self.is_real(rows, width), places, tf.size(self.values) - 1))


def _columns(rows: Iterable[Mapping[str, Any]]) -> tuple[dict[str, list[np.ndarray]], dict[str, list[np.ndarray]]]:
    """Returns each feature's values end to end, in chunks, and likewise the lengths of those that are sequences."""
    values: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    lengths: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    sizes: collections.Counter[str] = collections.Counter()
    for chunk in itertools.batched(rows, _ROWS_A_CHUNK):
        for name in chunk[0]:
            column = [row[name] for row in chunk]
            if np.ndim(column[0]):
                lengths[name].append(np.fromiter(map(len, column), np.int64, len(column)))
                values[name].append(np.concatenate(column, dtype=np.int32, casting="unsafe"))
            else:
                values[name].append(np.array(column, np.int32))
            sizes[name] += len(values[name][-1])
        if max(sizes.values()) > MAX_TOKENS:
            raise UserError(f"The data set has over {MAX_TOKENS:,} tokens. Split it, or lower --max_seq_length.")
    return values, lengths


class Rows:
    """Each row maps features to a number or to a sequence.

    The row after the last is empty. It fills up a batch whose shape must not change.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        values, lengths = _columns(rows)
        tokens = np.concatenate([*lengths.get("input_ids", ()), [0]], dtype=np.int64)
        self.lengths = tokens[:-1]
        self._sequences, self._numbers = {}, {}
        with tf.device("CPU:0"):
            for name in list(values):
                column = np.concatenate([*values.pop(name), [0]], dtype=np.int32)  # Padding reads that zero.
                if name in lengths:
                    self._sequences[name] = _Sequences.of(column, np.concatenate([*lengths[name], [0]]), tokens)
                else:
                    self._numbers[name] = tf.constant(column)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def fingerprint(self) -> str:
        """Tells data sets apart by what the model sees, and not by how their files were saved."""
        digest = hashlib.sha256(self.lengths.tobytes())
        for tensor in [*(sequences.values for sequences in self._sequences.values()), *self._numbers.values()]:
            digest.update(tensor.numpy())
        return digest.hexdigest()[:16]

    def batch(self, rows: tf.Tensor, width: int) -> dict[str, tf.Tensor]:
        """The rows with these numbers, their sequences padded with zeros for `width` tokens, and an input_mask."""
        batch = {name: sequences.padded(rows, width) for name, sequences in self._sequences.items()}
        batch["input_mask"] = tf.cast(self._sequences["input_ids"].is_real(rows, width), tf.int32)
        return batch | {name: tf.gather(numbers, rows) for name, numbers in self._numbers.items()}

    def training_batches(
        self, batch_size: int, seed: int, first_step: int, context: tf.distribute.InputContext
    ) -> tf.data.Dataset:
        """Each epoch is a shuffle of all the rows. Step t's global batch depends only on the seed and t."""
        first_epoch, first_row = divmod(first_step * batch_size, len(self))
        shape = [context.num_input_pipelines, -1, context.get_per_replica_batch_size(batch_size)]

        def shuffled(epoch: tf.Tensor) -> tf.Tensor:
            return permutation(len(self), tf.stack([tf.constant(seed, tf.int64), epoch]))

        def replica_batches(rows: tf.Tensor) -> dict[str, tf.Tensor]:
            return self.batch(tf.reshape(rows, shape)[context.input_pipeline_id], int(self.lengths.max()))

        order = tf.data.Dataset.range(first_epoch, np.iinfo(np.int64).max).map(shuffled).unbatch().skip(first_row)
        return order.batch(batch_size, drop_remainder=True).map(replica_batches).unbatch().prefetch(tf.data.AUTOTUNE)

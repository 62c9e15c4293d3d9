"""A model's inputs held in memory without padding, and the batches that are cut from them."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.errors import UserError
from wwm_tf.runtime.shuffling import permutation

MAX_TOKENS = 500_000_000  # A feature is one tensor, and a TPU's workers take at most 2 GB in one.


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
    def of(cls, sequences: Sequence[Any], tokens: np.ndarray) -> "_Sequences":
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        if lengths.sum() > MAX_TOKENS:
            raise UserError(f"The data set has over {MAX_TOKENS:,} tokens. Split it, or lower --max_seq_length.")
        values = np.concatenate([*sequences, [0]], dtype=np.int32, casting="unsafe")  # Padding reads that zero.
        starts, sizes = (tf.constant(array, tf.int32) for array in (np.cumsum(lengths) - lengths, lengths))
        longest = max(int(lengths.max()), 1)
        return cls(tf.constant(values), starts, sizes, longest, all(lengths == tokens), any(lengths > tokens))

    def is_real(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        return tf.range(width) < tf.gather(self.lengths, rows)[..., None]

    def padded(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        """`width` is the tokens'. Any other feature gets no more room than it can need."""
        if not self.has_one_a_token:
            width = self.longest if self.exceeds_tokens else min(self.longest, width)
        places = tf.gather(self.starts, rows)[..., None] + tf.range(width)
        return tf.gather(self.values, tf.where(self.is_real(rows, width), places, tf.size(self.values) - 1))


class Rows:
    """Each row maps features to a number or to a sequence.

    The row after the last is empty. It fills up a batch whose shape must not change.
    """

    def __init__(self, rows: Iterable[Mapping[str, Any]]) -> None:
        columns: dict[str, list[Any]] = {}
        for row in rows:
            for name, value in row.items():
                columns.setdefault(name, []).append(value)
        self.lengths = np.array([len(ids) for ids in columns.get("input_ids", [])], np.int64)
        self._sequences, self._numbers = {}, {}
        with tf.device("CPU:0"):
            for name, column in columns.items():
                if np.ndim(column[0]):
                    self._sequences[name] = _Sequences.of([*column, []], np.append(self.lengths, 0))
                else:
                    self._numbers[name] = tf.constant(np.array([*column, 0], np.int32))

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

"""Adds up a result over micro-batches, so that a batch of any size fits in a device's memory."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch


@dataclasses.dataclass(frozen=True)
class Accumulation:
    positions: int  # The most tokens that one micro-batch may hold, unless `count` is given.
    count: int | None = None
    static_shapes: bool = False
    padding_factor: int = 1  # With its padding, a micro-batch may hold this many times `positions`.

    def total(
        self, compute: Callable[[Batch, tf.Tensor], Any], batch: Batch, zeros: Any, only_if_split: bool = False
    ) -> Any:
        """Returns the sum of compute(micro_batch, first row). `zeros` has the structure of that result.

        With `only_if_split`, it computes nothing, and returns `zeros`, if one micro-batch holds the whole batch.
        """
        rows, *group, length = batch["input_mask"].shape  # A group of rows has an axis of its own, and is never split.
        tokens = tf.reshape(tf.reduce_sum(batch["input_mask"], axis=-1), [rows, -1])
        lengths = tf.reduce_max(tokens, axis=1)
        group_sizes = tf.math.count_nonzero(tokens, axis=1, dtype=tf.int32)  # Without the rows that only fill up.
        # Rows of similar length go together, because attention is padded to the longest row of a micro-batch.
        order = tf.argsort(lengths, direction="DESCENDING", stable=True)

        def size_at(start: tf.Tensor | int) -> Any:
            if self.static_shapes or self.count:
                return self.rows_per_micro_batch(rows, math.prod(group) * length)
            waiting = order[start:]  # The sums are the sizes of all the micro-batches that could start here.
            real = tf.cumsum(tf.reduce_sum(tf.gather(tokens, waiting), axis=1))
            padded = tf.cumsum(tf.gather(group_sizes, waiting)) * lengths[waiting[0]]
            fits = (real <= self.positions) & (padded <= self.padding_factor * self.positions)
            return tf.maximum(tf.math.count_nonzero(fits, dtype=tf.int32), 1)

        def add_micro_batch(start: tf.Tensor, total: Any) -> tuple[tf.Tensor, Any]:
            size = size_at(start)
            chosen = tf.slice(order, [start], [size]) if self.static_shapes else order[start : start + size]
            micro_batch = {name: tf.gather(feature, chosen) for name, feature in batch.items()}
            return start + size, tf.nest.map_structure(tf.add, total, compute(micro_batch, start))

        if (is_skipped := only_if_split and size_at(0) >= rows) is True:  # Then the loop need not even be traced.
            return zeros
        initial = (tf.constant(0) if is_skipped is False else tf.where(is_skipped, rows, 0), zeros)
        # Overlapping the micro-batches would multiply the memory that this is meant to save.
        return tf.while_loop(lambda start, _: start < rows, add_micro_batch, initial, parallel_iterations=1)[1]

    def rows_per_micro_batch(self, rows: int, length: int) -> int:
        """Returns how many full rows a micro-batch holds. With static shapes, all micro-batches have the same size."""
        most = min(-(-rows // self.count) if self.count else max(self.positions // length, 1), rows)
        return max(size for size in range(1, most + 1) if rows % size == 0) if self.static_shapes else most

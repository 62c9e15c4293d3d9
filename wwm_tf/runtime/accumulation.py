"""Adds up a result over parts of a batch, so that a batch of any size fits a device."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch


@dataclasses.dataclass(frozen=True)
class Accumulation:
    positions: int  # The most that one part may hold, padding included, unless `parts` is given.
    parts: int | None = None
    static_shapes: bool = False

    def total(self, compute: Callable[[Batch, tf.Tensor], Any], batch: Batch, zeros: Any) -> Any:
        """The sum of compute(part, first row) over the parts. `zeros` has the structure of that result."""
        rows, length = batch["input_mask"].shape
        lengths = tf.reduce_sum(batch["input_mask"], axis=1)
        # Rows of like length go together, because attention is padded to the longest row of a part.
        order = tf.argsort(lengths, direction="DESCENDING", stable=True)

        def add_part(start: tf.Tensor, total: Any) -> tuple[tf.Tensor, Any]:
            if self.static_shapes:
                size = self.full_rows_a_part(rows, length)
                chosen = tf.slice(order, [start], [size])
            else:
                longest = tf.maximum(lengths[order[start]], 1)
                size = -(-rows // self.parts) if self.parts else tf.maximum(self.positions // longest, 1)
                chosen = order[start : start + size]
            part = {name: tf.gather(feature, chosen) for name, feature in batch.items()}
            return start + size, tf.nest.map_structure(tf.add, total, compute(part, start))

        # One part at a time: overlapping them would multiply the memory that this is meant to save.
        _, total = tf.while_loop(
            lambda start, _: start < rows, add_part, (tf.constant(0), zeros), parallel_iterations=1
        )
        return total

    def full_rows_a_part(self, rows: int, length: int) -> int:
        """How many rows without padding a part holds. With static shapes, all parts must be equal."""
        most = min(-(-rows // self.parts) if self.parts else max(self.positions // length, 1), rows)
        return max(size for size in range(1, most + 1) if rows % size == 0) if self.static_shapes else most

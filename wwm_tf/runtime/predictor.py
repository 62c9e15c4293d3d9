"""Runs a model over encoded examples, on any devices, and returns the outputs of each example."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from wwm_tf.io import progress
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.rows import Outputs, Rows, like_lengths


@dataclasses.dataclass(eq=False)
class Predictor:
    compute: Callable[[Batch], Batch]  # Returns tensors whose first axis is the batch axis.
    devices: Devices
    max_length: int
    batch_size: int | None = None
    eager_batches: int = 0  # This many batches run eagerly. After them, `compute` is traced once.

    def __post_init__(self) -> None:
        self._on_replica = self.devices.on_replica(self.compute)
        self._steps: dict[tuple[str, ...], Callable[[Batch], tuple[Batch, ...]]] = {}

    def __call__(self, rows: Rows, shows_progress: bool = True) -> list[Outputs]:
        with progress.bar("Predicting", len(rows), "row", iterable=self.each(rows), disable=not shows_progress) as bar:
            outputs = dict(iter(bar))
        return [outputs[number] for number in range(len(rows))]

    def each(self, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        """Yields the number and the outputs of each example, longest first."""
        self.eager_batches -= int(rows.lengths.sum()) // self.devices.positions  # A large job is traced at once.
        for numbers, width in self._batches(rows):
            with tf.device("CPU:0"):
                batch = {name: tf.constant(array) for name, array in rows.batch(numbers, width).items()}
            self.eager_batches -= 1
            outputs = (self._step if self.eager_batches >= 0 else self._step_for(batch))(batch)
            own = {name: np.concatenate([output[name] for output in outputs]) for name in sorted(outputs[0])}
            arrays = {name: self.devices.concatenate_over_workers(array) for name, array in own.items()}
            for index, number in enumerate(numbers[numbers < len(rows)].tolist()):
                yield number, {name: array[index] for name, array in arrays.items()}

    def _batches(self, rows: Rows) -> Iterator[tuple[np.ndarray, int]]:
        """Yields the example numbers of each batch, as [replicas, examples], and the width that they need."""
        replicas, is_static = self.devices.strategy.num_replicas_in_sync, self.devices.execution.static_shapes

        def size_for(length: int) -> int:
            fitting = self.devices.positions // (rows.group_size * (self.max_length if is_static else length))
            return self.batch_size or max(fitting, 1) * replicas

        for chosen in like_lengths(rows.lengths, size_for):
            width = self.max_length if is_static else int(rows.lengths[chosen[0]])
            spare = -len(chosen) % (size_for(width) if is_static else replicas)
            yield np.pad(chosen, (0, spare), constant_values=len(rows)).reshape(replicas, -1), width

    def _step_for(self, batch: Batch) -> Callable[[Batch], tuple[Batch, ...]]:
        if (names := tuple(batch)) not in self._steps:
            signature = {name: tf.TensorSpec([None] * item.shape.rank, item.dtype) for name, item in batch.items()}
            is_static = self.devices.execution.static_shapes  # Then every batch has the same shape.
            self._steps[names] = tf.function(self._step, None if is_static else [signature], autograph=False)
        return self._steps[names]

    def _step(self, batch: Batch) -> tuple[Batch, ...]:
        """Returns the outputs of this worker's replicas in order. strategy.gather orders them by the GPUs' links."""
        strategy = self.devices.strategy
        shares = strategy.experimental_distribute_values_from_function(
            lambda context: {name: tensor[context.replica_id_in_sync_group] for name, tensor in batch.items()}
        )
        return strategy.experimental_local_results(strategy.run(self._on_replica, (shares,)))

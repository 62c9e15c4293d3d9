"""Runs a model over rows, on any devices, and hands back each row's outputs."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from wwm_tf.io import progress
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.rows import Outputs, Rows, like_lengths


class Predictor:
    """`compute` maps a batch to tensors whose first axis is the batch's. It is traced once, after `eager_batches`."""

    def __init__(
        self,
        compute: Callable[[Batch], Batch],
        devices: Devices,
        max_length: int,
        batch_size: int | None = None,
        eager_batches: int = 0,
    ) -> None:
        self._compute = devices.on_replica(compute)
        self._devices = devices
        self._max_length = max_length
        self.batch_size = batch_size
        self._eager_batches = eager_batches
        self._steps: dict[tuple[str, ...], Callable[[Batch], tuple[Batch, ...]]] = {}

    def __call__(self, rows: Rows, shows_progress: bool = True) -> list[Outputs]:
        with progress.bar("Predicting", len(rows), "row", iterable=self.each(rows), disable=not shows_progress) as bar:
            outputs = dict(iter(bar))
        return [outputs[number] for number in range(len(rows))]

    def each(self, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        """Each row's number and outputs, in no useful order."""
        self._eager_batches -= int(rows.lengths.sum()) // self._devices.positions  # A large job is traced at once.
        for numbers, width in self._batches(rows):
            with tf.device("CPU:0"):
                batch = {name: tf.constant(array) for name, array in rows.batch(numbers, width).items()}
            self._eager_batches -= 1
            arrays = self._joined((self._step if self._eager_batches >= 0 else self._step_for(batch))(batch))
            for index, number in enumerate(numbers[numbers < len(rows)].tolist()):
                yield number, {name: array[index] for name, array in arrays.items()}

    def _batches(self, rows: Rows) -> Iterator[tuple[np.ndarray, int]]:
        """Row numbers, [replicas, rows], and the width that they need."""
        replicas, is_static = self._devices.strategy.num_replicas_in_sync, self._devices.execution.static_shapes

        def size_for(length: int) -> int:
            fitting = self._devices.positions // (rows.group_size * (self._max_length if is_static else length))
            return self.batch_size or max(fitting, 1) * replicas

        for chosen in like_lengths(rows.lengths, size_for):
            width = self._max_length if is_static else int(rows.lengths[chosen[0]])
            spare = -len(chosen) % (size_for(width) if is_static else replicas)
            yield np.pad(chosen, (0, spare), constant_values=len(rows)).reshape(replicas, -1), width

    def _step_for(self, batch: Batch) -> Callable[[Batch], tuple[Batch, ...]]:
        if (names := tuple(batch)) not in self._steps:
            signature = {name: self._spec(tensor) for name, tensor in batch.items()}
            self._steps[names] = tf.function(self._step, [signature], autograph=False)
        return self._steps[names]

    def _spec(self, tensor: tf.Tensor) -> tf.TensorSpec:
        return tf.TensorSpec(
            tensor.shape if self._devices.execution.static_shapes else [None] * tensor.shape.rank, tensor.dtype
        )

    def _step(self, batch: Batch) -> tuple[Batch, ...]:
        """The outputs of this worker's replicas, in order. strategy.gather would follow the links between GPUs."""
        strategy = self._devices.strategy
        shares = strategy.experimental_distribute_values_from_function(
            lambda context: {name: tensor[context.replica_id_in_sync_group] for name, tensor in batch.items()}
        )
        return strategy.experimental_local_results(strategy.run(self._compute, (shares,)))

    def _joined(self, outputs: tuple[Batch, ...]) -> Outputs:
        own = {name: np.concatenate([output[name] for output in outputs]) for name in sorted(outputs[0])}
        return {name: self._devices.concatenate_over_workers(array) for name, array in own.items()}

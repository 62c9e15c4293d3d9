"""Parses records into each replica's batches, and masks them if they are not masked yet. No Python runs in it."""

import numpy as np
import tensorflow as tf

from wwm_tf.pretraining.masking import NOISE_RANGE, Array, Masking, NumpyOperations
from wwm_tf.pretraining.records.record_files import RecordSet, feature_spec, read
from wwm_tf.pretraining.records.record_order import shuffled_records

_EVALUATION_SEED = 0  # Evaluation masks are the same in every run, so that runs can be compared.
_EVALUATION_BUFFER_BYTES = 1 << 17  # Evaluation takes only the first few records of each file.


class TensorFlowOperations(NumpyOperations):
    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return tf.where(condition, if_true, if_false)

    def sort(self, values: Array) -> Array:
        return tf.sort(values)

    def cumsum(self, values: Array) -> Array:
        return tf.cumsum(values, axis=1)

    def count_true(self, condition: Array) -> Array:
        return tf.reduce_sum(tf.cast(condition, tf.int32), axis=1, keepdims=True)

    def count_each(self, values: Array, size: int) -> Array:
        rows = values.shape[0]
        counts = tf.math.unsorted_segment_sum(tf.ones_like(values), self._flat(values, size), rows * size)
        return tf.reshape(counts, [rows, size])

    def shift_right(self, values: Array) -> Array:
        return tf.pad(values[:, :-1], [[0, 0], [1, 0]])

    def look_up(self, table: np.ndarray, indexes: Array) -> Array:
        return tf.gather(table, indexes)

    def take(self, values: Array, columns: Array) -> Array:
        return tf.gather(values, columns, batch_dims=1)

    def put(self, values: Array, columns: Array, updates: Array) -> Array:
        places = self._flat(columns, values.shape[1])[:, :, None]
        return tf.reshape(tf.tensor_scatter_nd_update(tf.reshape(values, [-1]), places, updates), values.shape)


def training_batches(
    records: RecordSet,
    masking: Masking | None,
    batch_size: int,
    seed: int,
    first_step: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Returns endless batches. A step's global batch and masks depend only on the seed, the step and the files."""
    serialized = shuffled_records(records, seed, first_step * batch_size).batch(batch_size)
    return _replica_batches(serialized.enumerate(first_step), records, masking, batch_size, seed, context)


def evaluation_batches(
    records: RecordSet, masking: Masking | None, batch_size: int, count: int, context: tf.distribute.InputContext
) -> tf.data.Dataset:
    """Returns batches of `count` distinct records, taken from many files in turn. Empty rows fill the last batch."""
    paths = [file.path for file in records.files]
    in_turn = tf.data.Dataset.from_tensor_slices(paths).interleave(
        lambda path: read(path, _EVALUATION_BUFFER_BYTES), cycle_length=min(len(paths), 64)
    )
    serialized = in_turn.take(count).batch(batch_size).enumerate()
    return _replica_batches(serialized, records, masking, batch_size, _EVALUATION_SEED, context)


def _replica_batches(
    numbered_batches: tf.data.Dataset,
    records: RecordSet,
    masking: Masking | None,
    batch_size: int,
    seed: int,
    context: tf.distribute.InputContext,
) -> tf.data.Dataset:
    """Parses only the rows of this worker's replicas. Every worker reads the same global batches."""
    rows = batch_size // context.num_input_pipelines
    own_rows = slice(context.input_pipeline_id * rows, (context.input_pipeline_id + 1) * rows)
    replica_rows = context.get_per_replica_batch_size(batch_size)

    def parse(step: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = {}
        for name, feature in tf.io.parse_example(serialized[own_rows], feature_spec(records.format)).items():
            filled = tf.pad(feature, [[0, rows - tf.shape(feature)[0]], [0, 0]])
            filled = tf.ensure_shape(filled, [rows, feature.shape[1]])
            batch[name] = tf.cast(filled, tf.int32) if feature.dtype == tf.int64 else filled  # TPUs need int32.
        if masking:
            shape = [batch_size, masking.noise_width(records.format.max_seq_length)]
            key = tf.stack([tf.constant(seed, tf.int64), -1 - step])  # The record order uses the keys from 0 up.
            noise = tf.random.stateless_uniform(shape, key, 0, NOISE_RANGE, tf.int32)
            batch = masking.apply(batch, noise[own_rows], TensorFlowOperations())
            batch["masked_lm_weights"] = tf.cast(batch["masked_lm_weights"], tf.float32)
        return {name: tf.reshape(rows_of, [-1, replica_rows, rows_of.shape[1]]) for name, rows_of in batch.items()}

    return numbered_batches.map(parse, num_parallel_calls=tf.data.AUTOTUNE).unbatch().prefetch(tf.data.AUTOTUNE)

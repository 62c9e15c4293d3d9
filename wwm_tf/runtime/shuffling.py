"""Random orders that depend only on a key, so that a resumed run reads the same batches as an uninterrupted one."""

import types

import numpy as np
import tensorflow as tf

from wwm_tf.runtime.rows import Rows


def permutation(size: tf.Tensor | int, key: tf.Tensor) -> tf.Tensor:
    return tf.argsort(tf.random.stateless_uniform([size], key, dtype=tf.float64), stable=True)


def training_batches(
    rows: Rows, batch_size: int, seed: int, first_step: int, context: tf.distribute.InputContext
) -> tf.data.Dataset:
    """Shuffles all the examples anew in each epoch. The global batch of step t depends only on the seed and t."""
    first_epoch, first_row = divmod(first_step * batch_size, len(rows))
    shape = [context.num_input_pipelines, -1, context.get_per_replica_batch_size(batch_size)]

    def shuffled(epoch: tf.Tensor) -> tf.Tensor:
        return permutation(len(rows), tf.stack([tf.constant(seed, tf.int64), epoch]))

    @tf.autograph.experimental.do_not_convert  # AutoGraph would only spend time rewriting the code of `Rows`.
    def replica_batches(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        operations = types.SimpleNamespace(take=_take, where=tf.where)
        return rows.batch(tf.reshape(examples, shape)[context.input_pipeline_id], ops=operations)

    order = tf.data.Dataset.range(first_epoch, np.iinfo(np.int64).max).map(shuffled).unbatch().skip(first_row)
    return order.batch(batch_size, drop_remainder=True).map(replica_batches).unbatch().prefetch(tf.data.AUTOTUNE)


def _take(array: np.ndarray, indexes: tf.Tensor, axis: int = 0) -> tf.Tensor:
    with tf.init_scope(), tf.device("CPU:0"):  # Otherwise the array would be copied into the graph, as a constant.
        values = tf.constant(array)
    return tf.gather(values, indexes, axis=axis)

"""Random orders that depend only on a key, so that a resumed run reads what an unbroken one would."""

import types

import numpy as np
import tensorflow as tf

from wwm_tf.runtime.rows import Rows

_OPERATIONS = types.SimpleNamespace(take=tf.gather, where=tf.where)


def permutation(size: tf.Tensor | int, key: tf.Tensor) -> tf.Tensor:
    return tf.argsort(tf.random.stateless_uniform([size], key, dtype=tf.float64), stable=True)


def training_batches(
    rows: Rows, batch_size: int, seed: int, first_step: int, context: tf.distribute.InputContext
) -> tf.data.Dataset:
    """Each epoch is a shuffle of all the rows. Step t's global batch depends only on the seed and t."""
    first_epoch, first_row = divmod(first_step * batch_size, len(rows))
    shape = [context.num_input_pipelines, -1, context.get_per_replica_batch_size(batch_size)]
    with tf.device("CPU:0"):
        tensors = rows.converted(tf.constant)

    def shuffled(epoch: tf.Tensor) -> tf.Tensor:
        return permutation(len(rows), tf.stack([tf.constant(seed, tf.int64), epoch]))

    def replica_batches(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return tensors.batch(tf.reshape(examples, shape)[context.input_pipeline_id], ops=_OPERATIONS)

    order = tf.data.Dataset.range(first_epoch, np.iinfo(np.int64).max).map(shuffled).unbatch().skip(first_row)
    return order.batch(batch_size, drop_remainder=True).map(replica_batches).unbatch().prefetch(tf.data.AUTOTUNE)

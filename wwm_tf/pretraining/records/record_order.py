"""The order in which training reads records. It depends only on the seed and the files.

An epoch takes the files in a seeded order, in groups of a few. A group is read in windows, which take records from
its files in proportion to their sizes, and each window is shuffled. So memory is bounded, and a resumed run skips
whole groups without reading them.
"""

import numpy as np
import tensorflow as tf

from wwm_tf.pretraining.records.record_files import RecordSet, read
from wwm_tf.runtime.shuffling import permutation

FILES_AT_ONCE = 4
WINDOW_RECORDS = 20_000


def shuffled_records(records: RecordSet, seed: int, start: int) -> tf.data.Dataset:
    """Returns the endless stream of serialised records, without the first `start` of them."""
    paths = tf.constant([file.path for file in records.files])
    counts = tf.constant([file.info.records for file in records.files], tf.int64)
    first_epoch, first_record = divmod(start, len(records))
    spare = -len(records.files) % FILES_AT_ONCE  # The last group is padded with files that count as empty.

    def read_epoch(epoch: tf.Tensor) -> tf.data.Dataset:
        key = tf.stack([tf.constant(seed, tf.int64), epoch])
        order = permutation(len(records.files), key)
        group_paths = tf.reshape(tf.gather(paths, tf.pad(order, [[0, spare]])), [-1, FILES_AT_ONCE])
        group_counts = tf.reshape(tf.pad(tf.gather(counts, order), [[0, spare]]), [-1, FILES_AT_ONCE])

        def read_group(group: tf.Tensor) -> tf.data.Dataset:
            return _read_group(group_paths[group], group_counts[group], tf.random.fold_in(key, group))

        skipped = tf.where(epoch == first_epoch, tf.constant(first_record, tf.int64), 0)
        sizes = tf.reduce_sum(group_counts, axis=1)
        first_group = tf.reduce_sum(tf.cast(tf.cumsum(sizes) <= skipped, tf.int64))
        groups = tf.data.Dataset.range(first_group, sizes.shape[0])
        return groups.flat_map(read_group).skip(skipped - tf.reduce_sum(sizes[:first_group]))

    return tf.data.Dataset.range(first_epoch, np.iinfo(np.int64).max).flat_map(read_epoch)


def _read_group(paths: tf.Tensor, counts: tf.Tensor, key: tf.Tensor) -> tf.data.Dataset:
    windows = (tf.reduce_sum(counts) + WINDOW_RECORDS - 1) // WINDOW_RECORDS

    def sources_of(window: tf.Tensor) -> tf.Tensor:
        shares = counts * (window + 1) // windows - counts * window // windows
        return tf.repeat(tf.range(FILES_AT_ONCE, dtype=tf.int64), shares)

    def shuffle(window: tf.Tensor, serialized: tf.Tensor) -> tf.Tensor:
        return tf.gather(serialized, permutation(tf.size(serialized), tf.random.fold_in(key, window)))

    readers = [read(path) for path in tf.unstack(paths)]
    sources = tf.data.Dataset.range(windows).map(sources_of).unbatch()
    mixed = tf.data.Dataset.choose_from_datasets(readers, sources, stop_on_empty_dataset=False)
    return mixed.batch(WINDOW_RECORDS).enumerate().map(shuffle).unbatch()

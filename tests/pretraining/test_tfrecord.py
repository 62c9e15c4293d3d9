import numpy as np
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.pretraining.create import disk_shuffle
from wwm_tf.pretraining.records import tfrecord


@settings(max_examples=60)
@given(rows=st.integers(1, 6), width=st.sampled_from([1, 5, 127, 128, 6000]), bits=st.integers(0, 30))
def test_the_bytes_are_tensorflows(tmp_path_factory, rows, width, bits):
    random = np.random.default_rng([rows, width, bits])
    ids = random.integers(2**bits, size=(rows, width)) >> random.integers(bits + 1, size=(rows, width))
    weights = random.random((rows, 3), np.float32)
    path = tmp_path_factory.getbasetemp() / "expected.tfrecord"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in range(rows):
            example = tf.train.Example()
            example.features.feature["weights"].float_list.value.extend(weights[row])
            example.features.feature["ids"].int64_list.value.extend(ids[row])
            writer.write(example.SerializeToString(deterministic=True))
    assert tfrecord.serialize({"weights": weights, "ids": ids.astype(np.int32)}) == path.read_bytes()


def test_the_disk_shuffle_mixes_across_piles(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_shuffle, "ROWS_IN_MEMORY", 500)
    shuffle = disk_shuffle.DiskShuffle(str(tmp_path / "rows"), np.dtype(np.int64))
    for part in np.array_split(np.arange(5200), 7):
        shuffle.add(part)
    piles = list(shuffle.shuffled(np.random.default_rng(0)))
    rows = np.concatenate(piles)
    assert sorted(rows) == list(range(5200))
    assert max(map(len, piles)) < 600
    assert abs(np.corrcoef(rows, np.arange(5200))[0, 1]) < 0.05

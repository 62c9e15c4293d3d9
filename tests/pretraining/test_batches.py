"""The order of records, and the batches that training and evaluation get."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import VOCABULARY

from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records import batches, record_order, tfrecord
from wwm_tf.pretraining.records.record_files import RecordSet

COUNTS = [40, 3, 17, 25, 9, 31]
TOTAL = sum(COUNTS)
MASKING = Masking(VOCABULARY, 0.3, 2)


@pytest.fixture
def records(tmp_path, monkeypatch):
    """Unmasked records in six files. Each has its number as its first id."""
    monkeypatch.setattr(record_order, "WINDOW_RECORDS", 16)
    paths = []
    for index, numbers in enumerate(np.split(np.arange(TOTAL), np.cumsum(COUNTS)[:-1])):
        ones = np.ones((len(numbers), 10), np.int32)
        features = {"input_ids": ones * numbers[:, None], "input_mask": ones, "segment_ids": ones}
        features |= {"word_ids": ones * np.arange(10), "next_sentence_labels": ones[:, :1]}
        paths.append(str(tmp_path / f"part{index}"))
        Path(paths[-1]).write_bytes(tfrecord.serialize(features))
    return RecordSet.open(paths)


def steps(records, count, first_step=0, seed=1, context=None):
    dataset = batches.training_batches(records, MASKING, 4, seed, first_step, context or tf.distribute.InputContext())
    return list(dataset.take(count).as_numpy_iterator())


def numbers(read):
    return np.concatenate([batch["input_ids"][:, 0] for batch in read]).tolist()


@pytest.mark.slow
def test_each_epoch_visits_each_record_once_in_a_new_order(records):
    order = numbers(steps(records, TOTAL))
    epochs = [order[start : start + TOTAL] for start in range(0, 4 * TOTAL, TOTAL)]
    assert all(sorted(epoch) == list(range(TOTAL)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 4
    assert numbers(steps(records, 10, seed=2)) != order[:40]


def test_files_read_together_are_mixed_in_proportion(records):
    two = RecordSet.open([records.files[0].path, records.files[4].path])  # 40 and 9 records.
    from_small_file = np.array(numbers(steps(two, 12))) >= 40
    assert all(2 <= window.sum() <= 4 for window in np.split(from_small_file, 3))


@pytest.mark.parametrize("first_step", [1, 24, 31, 32, 70])
@pytest.mark.slow
def test_a_late_start_gets_the_same_batches_and_masks(records, first_step):
    np.testing.assert_equal(steps(records, 12, first_step), steps(records, first_step + 12)[first_step:])


@pytest.mark.slow
def test_a_late_start_does_not_open_the_files_that_it_skips(records):
    epoch = numbers(steps(records, 32))[:TOTAL]
    Path(records.files[np.searchsorted(np.cumsum(COUNTS), epoch[0], side="right")].path).write_bytes(b"damaged" * 9)
    late = record_order.shuffled_records(records, 1, TOTAL - 2).take(2)
    assert len(list(late)) == 2


def test_masks_differ_from_step_to_step(records):
    positions = [batch["masked_lm_positions"].tobytes() for batch in steps(records, 8)]
    assert len(set(positions)) == 8


@pytest.mark.slow
def test_workers_and_replicas_get_slices_of_the_same_global_batch(records):
    whole = steps(records, 3)
    workers = [steps(records, 6, context=tf.distribute.InputContext(2, worker, 4)) for worker in range(2)]
    for step, name in itertools.product(range(3), whole[0]):
        rows = [workers[worker][2 * step + replica][name] for worker in range(2) for replica in range(2)]
        np.testing.assert_array_equal(np.concatenate(rows), whole[step][name])


def test_evaluation_reads_every_record_and_fills_the_last_batch(records):
    dataset = batches.evaluation_batches(records, MASKING, 8, TOTAL, tf.distribute.InputContext())
    assert all(spec.shape.is_fully_defined() for spec in dataset.element_spec.values())
    read = list(dataset.as_numpy_iterator())
    assert sorted(numbers(read)[:TOTAL]) == list(range(TOTAL))
    assert not read[-1]["input_mask"][TOTAL % 8 :].any() and not read[-1]["masked_lm_weights"][TOTAL % 8 :].any()

"""Floats and groups of rows, from encoded examples through training batches, accumulation and prediction."""

import numpy as np
import pytest
import tensorflow as tf
from replicas import two_replicas

from wwm_tf.modeling.execution import Execution
from wwm_tf.runtime import rows as rows_module
from wwm_tf.runtime import shuffling
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Rows

COUNT, GROUP_SIZE, LONGEST = 12, 3, 7


def group(number):
    """Returns two or three rows. Every feature shows which example its row belongs to."""
    lengths = [1 + (3 * number + choice) % LONGEST for choice in range(2 + number % 2)]
    return [
        {
            "input_ids": [number + 1] * length,
            "scores": [number + 0.25] * length,
            "target": number + 0.5,
            "choice": choice,
        }
        for choice, length in enumerate(lengths)
    ]


ROWS = Rows(map(group, range(COUNT)))


def numbers_in(batch):
    """Checks that each group of the batch is complete and unchanged, and returns the examples' numbers."""
    batch = {name: np.asarray(feature) for name, feature in batch.items()}
    assert {name for name, feature in batch.items() if feature.dtype != np.int32} == {"scores", "target"}
    assert batch["scores"].dtype == batch["target"].dtype == np.float32
    numbers = (batch["input_ids"][:, 0, 0] - 1).tolist()
    for index, number in enumerate(numbers):
        empty = {"input_ids": [], "scores": [], "target": 0, "choice": 0}
        for choice, row in enumerate([*group(number), empty][:GROUP_SIZE]):
            for name, value in (row | {"input_mask": [1] * len(row["input_ids"])}).items():
                found = batch[name][index, choice]
                np.testing.assert_array_equal(
                    found, np.pad(value, (0, len(found) - len(value))) if found.ndim else value
                )
    return numbers


def test_a_batch_has_an_axis_for_the_group_and_fills_up_small_groups():
    assert (len(ROWS), ROWS.group_size) == (COUNT, GROUP_SIZE)
    assert ROWS.lengths.tolist() == [max(len(row["input_ids"]) for row in group(number)) for number in range(COUNT)]
    assert ROWS.batch()["input_ids"].shape == (COUNT, GROUP_SIZE, LONGEST)
    assert numbers_in(ROWS.batch()) == list(range(COUNT))
    assert not any(feature.any() for feature in ROWS.batch(np.array([COUNT])).values())


def test_a_feature_is_float_if_any_chunk_is_and_an_empty_list_has_no_type(monkeypatch):
    monkeypatch.setattr(rows_module, "_ROWS_PER_CHUNK", 1)
    first = {"input_ids": [1], "spans": [], "weight": 1, "is_set": True}
    batch = Rows([first, first | {"spans": [3, 4], "weight": 0.5}]).batch()
    assert batch["weight"].tolist() == [1, 0.5] and batch["spans"].tolist() == [[0, 0], [3, 4]]
    assert [batch[name].dtype for name in ("spans", "weight", "is_set")] == [np.int32, np.float32, np.int32]


def test_the_fingerprint_depends_on_floats_and_on_grouping():
    def row(weight):
        return {"input_ids": [1], "weight": weight}

    a, b = row(0.25), row(0.5)
    data_sets = [[a, a, a], [a, a, b], [[a], [a, a]], [[a, a], [a]]]
    assert len({Rows(examples).fingerprint for examples in data_sets}) == len(data_sets)


def test_training_batches_keep_groups_whole_and_hold_each_once_an_epoch_on_any_number_of_workers():
    def numbers(steps, first_step=0, **worker):
        dataset = shuffling.training_batches(ROWS, 4, 1, first_step, tf.distribute.InputContext(**worker))
        assert all(spec.shape.is_fully_defined() for spec in dataset.element_spec.values())
        return [numbers_in(batch) for batch in dataset.take(steps)]

    alone = numbers(6)
    first, second = np.reshape(alone, [2, COUNT]).tolist()
    assert sorted(first) == sorted(second) == list(range(COUNT)) and first != second
    assert numbers(4, first_step=2) == alone[2:]
    shares = [numbers(6, num_input_pipelines=2, input_pipeline_id=index, num_replicas_in_sync=2) for index in (0, 1)]
    assert np.concatenate(shares, axis=1).tolist() == alone


def test_the_examples_are_not_copied_into_the_input_pipelines_graph():
    rows = Rows({"input_ids": np.arange(100)} for _ in range(1000))
    graphs = []
    real = rows.batch
    rows.batch = lambda *given, **named: graphs.append(tf.compat.v1.get_default_graph()) or real(*given, **named)
    shuffling.training_batches(rows, 4, 1, 0, tf.distribute.InputContext())
    assert graphs[0].as_graph_def().ByteSize() < 50_000


@pytest.mark.parametrize(
    ("accumulation", "sizes"),
    [
        (Accumulation(1), [1] * 12),
        (Accumulation(9999, 5), [3] * 4),
        (Accumulation(int(ROWS.batch()["input_mask"].sum()), padding_factor=2), [12]),
        (Accumulation(int(ROWS.batch()["input_mask"].sum()) - 1, padding_factor=2), [11, 1]),
        (Accumulation(5 * GROUP_SIZE * LONGEST, None, True), [4] * 3),
    ],
)
def test_accumulation_never_splits_a_group_and_counts_all_its_rows_against_the_limit(accumulation, sizes):
    seen = []

    def compute(micro_batch, first_row):
        seen.append(numbers_in(micro_batch))
        return tf.reduce_sum(micro_batch["target"])

    batch = tf.nest.map_structure(tf.constant, ROWS.batch())
    assert accumulation.total(compute, batch, tf.zeros([])) == ROWS.batch()["target"].sum()
    assert list(map(len, seen)) == sizes and sorted(np.concatenate(seen)) == list(range(COUNT))


@pytest.mark.parametrize("limit", [30, 50, 84])
def test_a_micro_batch_is_as_large_as_its_padded_rows_allow(limit):
    masks = []

    def compute(micro_batch, first_row):
        masks.append(micro_batch["input_mask"].numpy())
        return 0

    Accumulation(limit).total(compute, tf.nest.map_structure(tf.constant, ROWS.batch()), tf.constant(0))
    for mask, following in zip(masks, [*masks[1:], None], strict=True):
        rows, width = mask[:, :, 0].sum(), mask.sum(axis=2).max()
        assert rows * width <= limit
        assert following is None or (rows + following[0, :, 0].sum()) * width > limit


@pytest.mark.parametrize(
    ("replicas", "uses_xla", "batch_size"), [(1, False, None), (1, True, 5), (2, False, 10), (2, True, 10)]
)
def test_the_predictor_returns_each_group_in_its_place(replicas, uses_xla, batch_size):
    strategy = two_replicas() if replicas == 2 else tf.distribute.OneDeviceStrategy("CPU:0")
    devices = Devices(strategy, "CPU", Execution(uses_xla))
    predictor = Predictor(lambda batch: dict(batch), devices, LONGEST + 1, batch_size)
    for number, outputs in enumerate(predictor(ROWS, shows_progress=False)):
        assert numbers_in({name: array[None] for name, array in outputs.items()}) == [number]
    assert number == COUNT - 1

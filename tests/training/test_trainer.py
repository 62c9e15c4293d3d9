"""The training step on a tiny objective, whose loss compares all the examples of a batch."""

import types

import numpy as np
import pytest
import tensorflow as tf
from in_batch_negatives import CONFIG, InBatchNegatives, MeanEmbedding, pairs
from replicas import assert_equal_copies, two_replicas

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import BertEncoder
from wwm_tf.modeling.execution import Execution
from wwm_tf.runtime import shuffling
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.training import trainer as trainer_module
from wwm_tf.training.optimizers import BETA_1, BertOptimizer
from wwm_tf.training.trainer import Trainer

SIZE, SEED = 12, 5
ROWS = pairs(SIZE)


@pytest.fixture(autouse=True)
def unclipped(monkeypatch):
    """Clipping would hide a gradient that is wrong by a constant factor."""
    monkeypatch.setattr(trainer_module, "CLIP_NORM", 1e6)


def batches(context):
    return shuffling.training_batches(ROWS, SIZE, SEED, 0, context)


def new_trainer(encoder, accumulation, replicas=1, rate=0.0, scales_loss=False):
    strategy = two_replicas() if replicas == 2 else tf.distribute.OneDeviceStrategy("CPU:0")
    devices = Devices(strategy, "CPU", Execution(accumulation.static_shapes))
    with strategy.scope():
        objective = InBatchNegatives(encoder())
        variables = objective.model.trainable_variables
        optimizer = BertOptimizer("adamw", lambda step: tf.constant(rate), variables, scales_loss=scales_loss)
        return Trainer(
            objective, optimizer, strategy.distribute_datasets_from_function(batches), accumulation, SEED, devices
        )


def first_step(trainer):
    """Returns the loss and the gradients. After one step, the optimizer's running mean is a multiple of those."""
    with trainer.devices.strategy.scope():
        loss = trainer.train(1)["loss"]
    means = [mean for name, mean in trainer.optimizer.state().items() if name.endswith("adam_m")]
    return [loss, *(mean.numpy() / (1 - BETA_1) for mean in means)]


def direct(objective, shares=1, micro_batches=1):
    """Computes the whole batch's loss under one tape. Each micro-batch has the dropout that the trainer gives it."""
    batch = next(iter(batches(tf.distribute.InputContext())))
    lengths = batch["input_mask"].numpy().sum(axis=2).max(axis=1)
    variables, vectors, order = objective.model.trainable_variables, [], []
    with tf.GradientTape() as tape:
        for replica, own in enumerate(np.split(np.arange(SIZE), shares)):
            for index, chosen in enumerate(np.split(own[np.argsort(-lengths[own], kind="stable")], micro_batches)):
                keys = DropoutKeys(SEED, 0, replica, index * len(chosen))
                micro_batch = {name: tf.gather(feature, chosen) for name, feature in batch.items()}
                vectors.append(objective.representations(micro_batch, keys))
                order.extend(chosen)
        loss = objective.coupled_loss(tf.gather(tf.concat(vectors, axis=0), np.argsort(order)), batch)
    return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, variables, unconnected_gradients="zero"))]


def assert_all_close(actual, expected):
    assert tf.linalg.global_norm(expected[1:]) > 0.1
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize(
    "accumulation",
    [Accumulation(9999), Accumulation(1), Accumulation(40), Accumulation(9999, 5), Accumulation(60, None, True)],
)
@pytest.mark.slow
def test_a_coupled_loss_has_the_whole_batchs_gradients_for_any_accumulation(accumulation):
    assert_all_close(first_step(new_trainer(MeanEmbedding, accumulation)), direct(InBatchNegatives(MeanEmbedding())))


@pytest.mark.parametrize(("accumulation", "is_split"), [(Accumulation(9999), False), (Accumulation(40), True)])
def test_the_first_pass_is_left_out_if_the_batch_is_not_split(accumulation, is_split):
    batch = next(iter(batches(tf.distribute.InputContext())))
    count = accumulation.total(lambda rows, _: tf.shape(rows["weight"])[0], batch, tf.constant(0), only_if_split=True)
    assert count == (SIZE if is_split else 0)


@pytest.mark.parametrize(("replicas", "uses_xla"), [(1, False), (1, True), (2, False), (2, True)])
@pytest.mark.slow
def test_both_passes_of_a_coupled_loss_use_the_dropout_of_their_replica_and_micro_batch(replicas, uses_xla):
    trainer = new_trainer(lambda: MeanEmbedding(0.3), Accumulation(9999, 3, uses_xla), replicas)
    expected = direct(InBatchNegatives(MeanEmbedding(0.3)), replicas, 3)
    assert_all_close(first_step(trainer), expected)
    assert abs(expected[0] - direct(InBatchNegatives(MeanEmbedding()))[0]) > 1e-3  # So dropout was on.


@pytest.mark.slow
def test_a_coupled_loss_works_through_bert_with_dropout_and_a_scaled_loss():
    trainer = new_trainer(lambda: BertEncoder(CONFIG), Accumulation(9999, 2), scales_loss=True)
    assert_all_close(first_step(trainer), direct(InBatchNegatives(BertEncoder(CONFIG)), 1, 2))


@pytest.mark.slow
def test_replicas_draw_their_own_dropout():
    drawn, trainer = tf.Variable(tf.zeros([2, 2], tf.int64)), new_trainer(MeanEmbedding, Accumulation(9999), replicas=2)
    coupled = trainer.objective

    def sums(batch, keys):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        tf.raw_ops.ResourceScatterUpdate(resource=drawn.handle, indices=replica, updates=tf.cast(keys.next(), tf.int64))
        return coupled.sums(batch, keys)

    trainer.objective = types.SimpleNamespace(model=coupled.model, counts=coupled.counts, sums=sums)
    first_step(trainer)
    assert len(set(drawn.numpy().ravel()) - {0}) == 4


@pytest.mark.parametrize("uses_xla", [False, True])
@pytest.mark.slow
def test_each_replica_updates_its_own_copy_to_what_one_device_gets(uses_xla):
    accumulation = Accumulation(9999, 2, uses_xla)
    one, two = (new_trainer(MeanEmbedding, accumulation, count, rate=0.01, scales_loss=True) for count in (1, 2))
    for trainer in (one, two):
        with trainer.devices.strategy.scope():
            trainer.train(3)
    assert_equal_copies(two)
    assert two.optimizer.iterations.values[1].numpy() == 3
    initial = InBatchNegatives(MeanEmbedding()).model.weights
    for alone, mirrored, start in zip(one.objective.model.weights, two.objective.model.weights, initial, strict=True):
        np.testing.assert_allclose(mirrored.values[1], alone, atol=1e-5)
        assert not np.allclose(alone, start, atol=1e-3)

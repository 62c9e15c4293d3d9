import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY_CONFIG, read_records

from wwm_tf.errors import UserError
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropout
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.layers import activate
from wwm_tf.pretraining.objective import PretrainingObjective
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.training.objective import means

CONFIG = BertConfig(**TINY_CONFIG)
NO_DROPOUT = dataclasses.replace(CONFIG, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)


@pytest.fixture(scope="module")
def batch(tiny):
    features = {name: feature[:12] for name, feature in read_records(tiny.records).items()}
    assert len(set(features["input_mask"].sum(axis=1))) > 3
    return {name: tf.constant(f, tf.float32 if f.dtype.kind == "f" else tf.int32) for name, f in features.items()}


def make_objective(config=NO_DROPOUT, static_shapes=False, **execution):
    objective = PretrainingObjective(config, next_sentence=True, execution=Execution(static_shapes, **execution))
    weights.randomize(objective.model, seed=0, deviation=0.2)
    return objective


def loss_and_gradients(objective, batch, counts=None):
    with tf.GradientTape() as tape:
        loss = means(objective.sums(batch, DropoutKeys(0)), counts or objective.counts(batch))["loss"]
    gradients = tape.gradient(loss, objective.model.trainable_variables, unconnected_gradients="zero")
    return [loss, *map(tf.convert_to_tensor, gradients)]


def assert_all_close(actual, expected):
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_allclose(first, second, atol=2e-5)


def test_dropping_padding_changes_neither_loss_nor_gradients(batch):
    assert_all_close(
        loss_and_gradients(make_objective(), batch), loss_and_gradients(make_objective(static_shapes=True), batch)
    )


@pytest.mark.parametrize("static_shapes", [False, True])
@pytest.mark.slow
def test_recomputing_changes_neither_loss_nor_gradients_with_dropout_on(batch, static_shapes):
    kept, recomputed = (make_objective(CONFIG, static_shapes, recomputes=recomputes) for recomputes in (False, True))
    kept.model.encoder.fuses = recomputed.model.encoder.fuses = not static_shapes
    step = tf.function(loss_and_gradients, jit_compile=static_shapes, autograph=False)
    assert_all_close(step(recomputed, batch), loss_and_gradients(kept, batch))


@pytest.mark.parametrize(("precision", "fuses"), [("bfloat16", False), ("bfloat16", True), ("float16", False)])
def test_half_precision_keeps_float32_losses_and_nearly_the_same_gradients(batch, precision, fuses):
    objective = make_objective(precision=precision)
    objective.model.encoder.fuses = fuses
    assert objective.model.encoder(batch)[-1].dtype == precision
    half, full = loss_and_gradients(objective, batch), loss_and_gradients(make_objective(), batch)
    assert {tensor.dtype for tensor in half} == {tf.float32}
    gap = tf.linalg.global_norm([one - other for one, other in zip(half[1:], full[1:], strict=True)])
    assert 0 < gap < 0.03 * tf.linalg.global_norm(full[1:])


@pytest.mark.parametrize("gelu_form", ["tanh", "erf"])
@pytest.mark.slow
def test_fused_kernels_change_neither_loss_nor_gradients(batch, gelu_form):
    objective = make_objective(dataclasses.replace(CONFIG, gelu_form=gelu_form))
    plain = loss_and_gradients(objective, batch)
    objective.model.encoder.fuses = True
    assert_all_close(tf.function(loss_and_gradients)(objective, batch), plain)


@pytest.mark.parametrize(
    "accumulation", [Accumulation(60), Accumulation(1), Accumulation(9999, count=5), Accumulation(120, None, True)]
)
def test_micro_batches_add_up_to_the_whole_batch(batch, accumulation):
    objective = make_objective(static_shapes=accumulation.static_shapes)
    whole, counts = loss_and_gradients(objective, batch), objective.counts(batch)
    zeros = [tf.zeros_like(tensor) for tensor in whole]
    assert_all_close(
        accumulation.total(lambda rows, _: loss_and_gradients(objective, rows, counts), batch, zeros), whole
    )


def test_the_shortened_last_layer_gives_the_full_layers_states(batch):
    encoder = make_objective().model.encoder
    positions = batch["masked_lm_positions"]
    wanted = encoder.layout(tf.ones_like(positions, tf.bool))
    expected = tf.gather(encoder(batch)[-1], positions, batch_dims=1)
    np.testing.assert_allclose(wanted.to_grid(encoder.states_at(batch, positions, wanted)), expected, atol=1e-5)


def test_a_row_does_not_depend_on_its_batch_and_dropout_is_off_without_keys(batch):
    encoder = make_objective(dataclasses.replace(CONFIG, hidden_dropout_prob=0.5)).model.encoder
    together = encoder(batch)[-1]
    for row in range(4):
        length = int(tf.reduce_sum(batch["input_mask"][row]))
        alone = encoder({name: feature[row : row + 1, :length] for name, feature in batch.items()})[-1]
        np.testing.assert_allclose(alone[0], together[row, :length], atol=1e-5)
    np.testing.assert_array_equal(encoder(batch)[-1], together)
    assert not np.allclose(encoder(batch, DropoutKeys(0))[-1], together, atol=0.1)


@pytest.mark.parametrize("emptied", ["masked_lm_weights", "input_mask masked_lm_weights"])
def test_a_batch_with_nothing_to_predict_has_a_finite_loss(batch, emptied):
    empty = batch | {name: tf.zeros_like(batch[name]) for name in emptied.split()}
    assert all(np.isfinite(tensor).all() for tensor in loss_and_gradients(make_objective(), empty))


def test_dropout_masks_are_fair_and_independent():
    def dropped(key):
        return (dropout(tf.ones([400, 512]), 0.1, key) == 0).numpy()

    keys = DropoutKeys(7, 0, 0)
    masks = [dropped(keys.next()), dropped(keys.next())]
    masks += [dropped(DropoutKeys(*other).next()) for other in ((8, 0, 0), (7, 1, 0), (7, 0, 1))]
    masks += [np.roll(masks[0], 1, axis) for axis in (0, 1)]
    assert all(mask.mean() == pytest.approx(0.1, abs=0.003) for mask in masks)
    correlations = np.corrcoef([mask.ravel() for mask in masks])
    assert np.abs(correlations - np.eye(len(masks))).max() < 0.01
    np.testing.assert_array_equal(dropped(DropoutKeys(7, 0, 0).next()), masks[0])
    assert float(tf.reduce_mean(dropout(tf.ones([10**6]), 0.1, keys.next()))) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"hidden_act": "gelu", "directionality": "bidi", "pooler_fc_size": 768}, 0.84119),
        ({"hidden_act": "gelu", "model_type": "bert"}, 0.84134),
        ({"hidden_act": "gelu_new", "model_type": "bert"}, 0.84119),
        ({"gelu_form": "erf"}, 0.84134),
        ({"hidden_act": "relu"}, 1.0),
        ({"hidden_act": "silu"}, 0.73106),
    ],
)
def test_the_gelu_form_survives_both_config_formats(values, expected):
    config = BertConfig.from_dict({"vocab_size": 9} | values)
    for copy in (config, BertConfig.from_dict(config.to_dict()), BertConfig.from_dict(config.to_transformers_dict())):
        assert float(activate(tf.constant(1.0), copy)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "values",
    [
        {"hidden_size": 770},
        {"hidden_size": "768"},
        {"hidden_dropout_prob": 1},
        {"hidden_act": "mish"},
        {"model_type": "roberta"},
        {"position_embedding_type": "relative_key"},
    ],
)
def test_a_bad_config_names_its_key(values):
    with pytest.raises(UserError, match=next(iter(values))):
        BertConfig.from_dict({"vocab_size": 9} | values)

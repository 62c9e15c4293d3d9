import json

import numpy as np
import pytest
import tensorflow as tf
from official.modeling.optimization.lamb import LAMB

from wwm_tf.training.optimizers import RULES, BertOptimizer, Schedule

NAMES = ["dense/kernel", "dense/bias", "LayerNorm/gamma"]


def variables_of(values):
    return [tf.Variable(value, name=name, dtype=tf.float32) for name, value in values.items()]


def test_lamb_is_the_official_one():
    random = np.random.default_rng(0)
    values = {name: random.normal(size=(3, 4)) for name in NAMES} | {"zero/kernel": np.zeros((3, 4))}
    ours, theirs = variables_of(values), variables_of(values)
    optimizer = BertOptimizer("lamb", lambda step: tf.constant(0.05), ours)
    official = LAMB(0.05, weight_decay_rate=0.01, exclude_from_weight_decay=["LayerNorm", "layer_norm", "bias"])
    for gradients in random.normal(size=(6, 4, 3, 4)).astype(np.float32):
        optimizer.apply(list(map(tf.constant, gradients)))
        official.apply_gradients(zip(map(tf.constant, gradients), theirs, strict=True))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("rule", ["lamb_wwm", "adamw"])
def test_berts_own_optimizers_follow_their_equations(rule):
    """Neither corrects the bias of its running means. BERT-wwm's LAMB scales every tensor, even those without decay."""
    random = np.random.default_rng(0)
    expected = {name: random.normal(size=(3, 4)) for name in NAMES} | {"zero/kernel": np.zeros((3, 4))}
    variables = variables_of(expected)
    optimizer = BertOptimizer(rule, lambda step: tf.constant(0.05), variables)
    means, squares = dict.fromkeys(expected, 0), dict.fromkeys(expected, 0)
    for gradients in random.normal(size=(6, 4, 3, 4)).astype(np.float32):
        optimizer.apply(list(map(tf.constant, gradients)))
        for (name, weight), gradient in zip(expected.items(), gradients, strict=True):
            means[name] = 0.9 * means[name] + 0.1 * gradient
            squares[name] = 0.999 * squares[name] + 0.001 * gradient**2
            update = means[name] / (np.sqrt(squares[name]) + 1e-6) + (0.01 * weight if "kernel" in name else 0)
            if rule == "lamb_wwm" and weight.any():
                update *= np.linalg.norm(weight) / np.linalg.norm(update)
            weight -= 0.05 * update
        np.testing.assert_allclose(variables, list(expected.values()), atol=1e-5)


def test_the_corrected_adamw_is_pytorchs():
    import torch

    values, *gradients = np.random.default_rng(0).normal(size=(7, 3, 4)).astype(np.float32)
    ours, theirs = variables_of({"dense/kernel": values}), torch.tensor(values, requires_grad=True)
    optimizer = BertOptimizer("adamw_corrected", lambda step: tf.constant(0.05), ours)
    official = torch.optim.AdamW([theirs], 0.05, eps=1e-6, weight_decay=0.01)
    for gradient in gradients:
        optimizer.apply([tf.constant(gradient)])
        theirs.grad = torch.tensor(gradient)
        official.step()
        np.testing.assert_allclose(ours[0], theirs.detach(), atol=1e-5)


@pytest.mark.parametrize("run_name", ["with_exclusions", "no_exclusions"])
def test_lamb_matches_tensorflow_addons(reference, run_name):
    golden = json.loads((reference / "golden/addons/lamb.json").read_text())
    (run,) = (run for run in golden["runs"] if run["name"] == run_name)
    names = list(golden["initial_values"])
    # The exclusions go by name, so other names switch them off.
    renamed = {name if run_name == "with_exclusions" else f"w{names.index(name)}": name for name in names}
    variables = variables_of({new: golden["initial_values"][old] for new, old in renamed.items()})
    optimizer = BertOptimizer("lamb", lambda step: tf.constant(run["hyperparameters"]["learning_rate"]), variables)
    for gradients, expected in zip(golden["gradients"], run["values_after_step"], strict=True):
        optimizer.apply([tf.constant(gradients[name]) for name in names])
        for name, variable in zip(names, variables, strict=True):
            np.testing.assert_allclose(variable, expected[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", RULES)
def test_only_kernels_are_decayed(name):
    kernel, *others = variables = variables_of(dict.fromkeys(NAMES, np.ones(4)))
    optimizer = BertOptimizer(name, lambda step: tf.constant(0.1), variables)
    optimizer.apply([tf.zeros(4)] * len(variables))
    np.testing.assert_allclose(kernel, 0.999 if name.startswith("adamw") else 0.9, rtol=1e-6)
    np.testing.assert_array_equal(others, 1)


def test_the_schedule_is_googles():
    rates = [float(Schedule(0.01, 2, 6)(tf.constant(step, tf.int64))) for step in range(8)]
    assert rates == pytest.approx([0, 0.005, 0.01 * 4 / 6, 0.005, 0.01 * 2 / 6, 0.01 / 6, 0, 0])
    assert float(Schedule(0.01, 0, 6)(tf.constant(0))) == pytest.approx(0.01)

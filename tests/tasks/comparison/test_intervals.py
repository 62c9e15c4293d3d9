"""The interval of a difference between two models, on simulated runs whose true difference is known."""

import functools

import numpy as np
import pytest

from wwm_tf.tasks.comparison import intervals
from wwm_tf.tasks.comparison.intervals import SampledScore

TRIALS = 2000


@functools.cache
def subset_weights(count):
    """Returns [subsets, examples], whose product with a run's right answers is what `sample` gives for accuracy."""
    subsets = []
    scale = intervals.sample(lambda numbers: subsets.append(numbers) or 1.0, np.arange(count)).subsets[0]
    weights = np.zeros((len(subsets) - 1, count), np.float32)
    for row, numbers in zip(weights, subsets[1:], strict=True):
        row[numbers] = scale / len(numbers)
    return weights


def simulate(random, examples=300, seeds=5, by_seed=0.05, by_model=0.2, gain=0.0):
    """An answer is right if the example's ease, the model's liking for it, the seed's luck and noise exceed zero."""
    ease = random.normal(1.3, 1, examples)

    def runs(shift):
        level = ease + shift + random.normal(0, by_model, examples) + random.normal(0, by_seed, (seeds, 1))
        right = (level + random.normal(0, 0.3, (seeds, examples)) > 0).astype(np.float32)
        subsets = right @ subset_weights(examples).T
        return [SampledScore(float(own.mean()), examples, sampled) for own, sampled in zip(right, subsets, strict=True)]

    return intervals.difference(runs(gain), runs(0))


@pytest.mark.parametrize(
    "world",
    [{}, {"by_seed": 0.3, "by_model": 0.1}, {"by_seed": 0, "by_model": 0.5}, {"seeds": 3}, {"seeds": 10}],
    ids=["both vary", "seeds vary most", "examples vary most", "3 seeds", "10 seeds"],
)
def test_equal_models_are_called_different_about_one_time_in_twenty(world):
    random = np.random.default_rng(0)
    assert 0.025 <= np.mean([simulate(random, **world).verdict != "unclear" for _ in range(TRIALS)]) <= 0.07


def test_two_seeds_err_on_the_side_of_unclear():
    random = np.random.default_rng(0)
    assert np.mean([simulate(random, seeds=2, by_seed=0.3).verdict != "unclear" for _ in range(TRIALS)]) <= 0.06


@pytest.mark.parametrize(("gain", "verdict"), [(0.5, "better"), (-0.5, "worse")])
def test_a_real_difference_is_found(gain, verdict):
    random = np.random.default_rng(0)
    assert np.mean([simulate(random, gain=gain).verdict == verdict for _ in range(50)]) > 0.9


@pytest.mark.parametrize(("count", "copies"), [(400, 1), (400, 5), (9000, 1)])
def test_the_subsets_vary_as_the_mean_of_new_examples_would_and_copies_add_nothing(count, copies):
    values = np.random.default_rng(0).normal(size=count)
    sampled = intervals.sample(lambda at: np.tile(values, copies)[at].mean(), np.tile(np.arange(count), copies))
    assert (sampled.score, sampled.groups) == (pytest.approx(values.mean()), count)
    assert np.std(sampled.subsets) == pytest.approx(values.std() / count**0.5, rel=0.1)


def test_without_variation_over_examples_it_is_the_paired_t_interval():
    from scipy import stats

    first, second = [0.80, 0.83, 0.81, 0.84], [0.79, 0.80, 0.80, 0.80]
    found = intervals.difference(*([SampledScore(score, 50, (0, 0)) for score in side] for side in (first, second)))
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def test_one_seed_or_a_handful_of_examples_gives_no_interval():
    def runs(score, seeds, examples):
        return [intervals.sample(lambda _: score, np.arange(examples))] * seeds

    for seeds, examples in ((1, 50), (5, 9)):
        found = intervals.difference(runs(1.0, seeds, examples), runs(0.0, seeds, examples))
        assert (found.mean, found.interval, found.verdict) == (1, None, "unclear")

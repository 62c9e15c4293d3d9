"""Gives the difference between two models a confidence interval that covers both the seeds and the examples.

Each run is scored on the same random subsets of the examples. That works for any metric, also for one such as F1 or
Spearman's correlation that is not a mean over examples. docs/comparing.md describes the method.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

CONFIDENCE = 0.95
MIN_GROUPS = 10  # Fewer examples say too little about how a score varies.
_SUBSETS = 400  # They leave an error of 3.5% in the standard deviation over examples.
_MAX_SUBSET_GROUPS = 2000  # Larger subsets would take longer, and estimate the same variance.


@dataclasses.dataclass(frozen=True)
class SampledScore:
    """One run's score, and how it would vary on other examples from the same source."""

    score: float
    groups: int  # The number of independent groups of examples.
    subsets: tuple[float, ...]  # The score on each subset. They are scaled to vary as much as the whole score does.


@dataclasses.dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float] | None  # It is None if there is only one seed, or if there are too few examples.

    @property
    def verdict(self) -> str:
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "unclear"


def sample(score: Callable[[list[int]], float | None], groups: np.ndarray) -> SampledScore:
    """Scores one run on all the examples, and on subsets that depend only on `groups`.

    Args:
        score: Returns the metric for the examples with these numbers, or None if they have nothing to score.
        groups: [examples]. Examples with the same value are not independent, so a subset has all or none of them.
    """
    whole = score(list(range(len(groups))))
    assert whole is not None
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    if len(members) < MIN_GROUPS:
        return SampledScore(whole, len(members), ())
    size, random = min(len(members) // 2, _MAX_SUBSET_GROUPS), np.random.default_rng(0)
    # The score of m out of n groups varies (n - m) / m times as much as that of n new groups would.
    scale = (size / (len(members) - size)) ** 0.5
    subsets = (random.choice(len(members), size, replace=False) for _ in range(_SUBSETS))
    scores = (score(np.concatenate([members[group] for group in subset]).tolist()) for subset in subsets)
    return SampledScore(whole, len(members), tuple(scale * value for value in scores if value is not None))


def difference(runs: Sequence[SampledScore], baseline: Sequence[SampledScore]) -> Difference:
    """Returns the mean of `runs` less that of `baseline`. The two lists have the same seeds in the same order."""
    from scipy.special import stdtrit

    by_seed = np.array([run.score for run in runs]) - [run.score for run in baseline]  # [seeds]
    by_subset = np.array([run.subsets for run in runs]) - [run.subsets for run in baseline]  # [seeds, subsets]
    mean, seeds = float(by_seed.mean()), len(by_seed)
    if seeds < 2 or by_subset.shape[1] < 2:
        return Difference(mean, None)
    by_subset = by_subset - by_subset.mean(axis=1, keepdims=True)
    over_examples = by_subset.mean(axis=0).var(ddof=1)
    # Runs also disagree on single examples by chance, which the variance over examples includes already. Two seeds
    # often agree by luck, and then subtracting it would leave an interval that is too narrow.
    chance = by_subset.var(axis=0, ddof=1).mean() if seeds > 2 else 0
    over_seeds = max(by_seed.var(ddof=1) - chance, 0) / seeds
    # Banerjee's (1961) interval gives each variance its own t value, because one from a few seeds is itself uncertain.
    t_values = stdtrit([seeds - 1, runs[0].groups - 1], (1 + CONFIDENCE) / 2)
    margin = float(np.sqrt(t_values**2 @ [over_seeds, over_examples]))
    return Difference(mean, (mean - margin, mean + margin))

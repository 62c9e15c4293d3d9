"""Measures how well predicted scores agree with the true ones. A side that never varies has a correlation of 0."""

from collections.abc import Sequence

import numpy as np

type Numbers = Sequence[float] | np.ndarray


def pearson(first: Numbers, second: Numbers) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def spearman(first: Numbers, second: Numbers) -> float:
    """Equal values share the mean of their ranks."""
    from scipy.stats import rankdata  # It takes a second to import.

    return pearson(rankdata(first), rankdata(second))

"""Chooses a --max_seq_length that fits a user's own training data."""

import math
from collections.abc import Sequence

import numpy as np

_COVERED_SHARE = 0.99  # With static shapes every row is as wide as the longest, so a few outliers may be truncated.
_MULTIPLE = 32
_SAMPLE_SIZE = 10_000


def sample[Example](examples: Sequence[Example]) -> Sequence[Example]:
    """Returns examples from all over the file, few enough to tokenize an extra time."""
    if len(examples) <= _SAMPLE_SIZE:
        return examples
    return [examples[index] for index in np.random.default_rng(0).choice(len(examples), _SAMPLE_SIZE, replace=False)]


def fitting(token_counts: Sequence[int]) -> int:
    """Returns the shortest multiple of 32 that holds 99% of the examples whole."""
    return math.ceil(np.quantile(token_counts, _COVERED_SHARE, method="higher") / _MULTIPLE) * _MULTIPLE

"""Scores cosines against the scores of pairs, or the ranks of matches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wwm_tf.tasks.correlation import pearson, spearman
from wwm_tf.tasks.embedding.pairs import Pair
from wwm_tf.tasks.scores import Scores, aligned

SPEARMAN, MRR = "eval_spearman", "eval_mrr"
_CUTOFFS = (1, 5, 10)


class Comparison(NamedTuple):
    """A pair has a cosine, a matching pair also a rank, and a bare text only its vector."""

    similarity: float = 0.0
    rank: int | None = None
    vector: np.ndarray | None = None


def score(examples: Sequence[Pair], predictions: Sequence[Comparison]) -> Scores | None:
    both = [(example, found) for example, found in zip(examples, predictions, strict=True) if not example.is_empty]
    if scored := [(example.score, found.similarity) for example, found in both if example.score is not None]:
        scores, cosines = np.array(scored).T
        count, metrics = len(scored), {SPEARMAN: spearman(scores, cosines), "eval_pearson": pearson(scores, cosines)}
    elif count := len(ranks := np.array([found.rank for _, found in both if found.rank])):
        metrics = {f"eval_recall_at_{cutoff}": float(np.mean(ranks <= cutoff)) for cutoff in _CUTOFFS}
        metrics[MRR] = float(np.mean(1 / ranks))
    else:
        return None
    rows = [[name.removeprefix("eval_"), f"{value:.4f}"] for name, value in metrics.items()]
    return Scores(metrics, aligned([["pairs", count], *rows]))

"""Accuracy, macro F1 and the confusion table. Needs no TensorFlow."""

import collections
import statistics
from collections.abc import Sequence

from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.tasks.scores import Scores, Tally, aligned

_MAX_GRID_LABELS = 30  # With more, a grid is mostly zeros, and grows with their square.


def score_examples(examples: Sequence[LabelledText], predicted: Sequence[str]) -> Scores | None:
    """Scores the examples that have a text and a label. Returns None if there are none."""
    both = zip(examples, predicted, strict=True)
    pairs = [(example.label, guess) for example, guess in both if example.label and not example.is_empty]
    return score([label for label, _ in pairs], [guess for _, guess in pairs]) if pairs else None


def score(wanted: Sequence[str], predicted: Sequence[str]) -> Scores:
    """Macro F1 is the mean over the labels that are wanted or predicted, as in scikit-learn."""
    pairs = collections.Counter(zip(wanted, predicted, strict=True))
    right = collections.Counter({label: count for (label, guess), count in pairs.items() if label == guess})
    tally = Tally(collections.Counter(wanted), collections.Counter(predicted), right)
    labels = tally.classes
    metrics = {
        "eval_accuracy": right.total() / len(wanted),
        "eval_macro_f1": statistics.fmean(tally.rates(label)[2] for label in labels),
    }
    confusion: list[list[object]]
    if len(labels) <= _MAX_GRID_LABELS:
        confusion = [["true \\ predicted", *labels]]
        confusion += ([label, *(pairs[label, guess] for guess in labels)] for label in labels)
    else:
        confusion = [["true", "predicted", "count"]]
        confusion += ([label, guess, count] for (label, guess), count in pairs.most_common() if label != guess)
    summary = f"accuracy {metrics['eval_accuracy']:.4f}, macro F1 {metrics['eval_macro_f1']:.4f}"
    return Scores(metrics, f"{tally.table('label')}\n{aligned(confusion)}\n{summary}\n")

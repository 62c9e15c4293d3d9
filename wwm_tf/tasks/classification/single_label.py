"""Each text has exactly one class."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import NUMBER
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Classification
from wwm_tf.tasks.classification import labels as label_rules
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.labels import CONFIRM, Reading
from wwm_tf.tasks.classification.problem import Guess, Problem, by_label
from wwm_tf.tasks.scores import Scores, Tally, aligned

_MAX_MATRIX_LABELS = 30  # A larger confusion matrix is mostly zeros, so only its errors are listed.


class SingleLabel(Problem[str, ClassifierConfig]):
    deciding_metric = "eval_accuracy"
    result_keys = ("label", "probability", "probabilities")

    def read_labels(self, examples: Sequence[LabelledText], reading: Reading) -> None:
        renamed = reading.spellings({example.label for example in examples if example.label})
        for example in examples:
            example.label = renamed.get(example.label)

    def flaw(self, label: str, known: frozenset[str]) -> str | None:
        return label_rules.unknown_among([label], known)

    def check_new_labels(self, origin: str, examples: Sequence[LabelledText]) -> None:
        counts = collections.Counter(example.label for example in examples)
        if several := label_rules.first_list(counts):
            place = next(example.place for example in examples if example.label == several)
            raise UserError(
                f"{place}: {several!r} looks like several labels. Pass --problem_type=multi_label, and "
                f"--label_separator if it is not a comma. {CONFIRM}"
            )
        fractions = [label for label in counts if NUMBER.fullmatch(label) and float(label) % 1]
        if fractions and 2 * sum(bool(NUMBER.fullmatch(label)) for label in counts) > len(counts):
            raise UserError(
                f"{origin}: labels such as {fractions[0]} look like scores. Pass --problem_type=regression. {CONFIRM}"
            )
        label_rules.check_enough_rows(origin, counts, len(examples))

    def new_head(
        self, training: Sequence[LabelledText], named: tuple[str, ...], usual: tuple[str, ...]
    ) -> ClassifierConfig:
        found = {example.label for example in training}
        return ClassifierConfig(label_rules.chosen(training[0].origin, found, named, usual, least=2))

    def targets(self, head: ClassifierConfig, label: str | None) -> dict[str, Any]:
        return {"label_ids": head.label_ids.get(label or "", 0)}

    def decide(self, head: ClassifierConfig, outputs: np.ndarray) -> str:
        return head.labels[outputs.argmax()]

    def result(self, head: ClassifierConfig, guess: Guess) -> Classification:
        return Classification(guess.label, float(guess.outputs.max()), by_label(head, guess))

    def record(self, head: ClassifierConfig, guess: Guess) -> dict[str, Any]:
        return {"label": guess.label, "probability": round(float(guess.outputs.max()), 6)}

    def score(self, wanted: Sequence[str], predicted: Sequence[str]) -> Scores:
        """Macro F1 is the mean over the labels that are true or predicted at least once, as in scikit-learn."""
        pairs = collections.Counter(zip(wanted, predicted, strict=True))
        right = collections.Counter({label: count for (label, guess), count in pairs.items() if label == guess})
        tally = Tally(collections.Counter(wanted), collections.Counter(predicted), right)
        labels = tally.classes
        accuracy, f1 = right.total() / len(wanted), statistics.fmean(tally.rates(label)[2] for label in labels)
        if len(labels) <= _MAX_MATRIX_LABELS:
            confusion: list[list[object]] = [["true \\ predicted", *labels]]
            confusion += ([label, *(pairs[label, guess] for guess in labels)] for label in labels)
        else:
            confusion = [["true", "predicted", "count"]]
            confusion += ([label, guess, count] for (label, guess), count in pairs.most_common() if label != guess)
        report = f"{tally.table('label')}\n{aligned(confusion)}\naccuracy {accuracy:.4f}, macro F1 {f1:.4f}\n"
        return Scores({"eval_accuracy": accuracy, "eval_macro_f1": f1}, report)

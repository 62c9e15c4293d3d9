"""The base class of the kinds of label that --problem_type chooses among. It needs only NumPy."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.labels import Reading
from wwm_tf.tasks.scores import Scores


class Guess(NamedTuple):
    label: Any  # It has the same type as a true label.
    outputs: np.ndarray  # One for each of the head's labels. A dictionary would take twenty times as much memory.


class Problem[Label, Head: ClassifierConfig](abc.ABC):
    """Says how one kind of label is read, encoded, decoded and scored. The losses are in model.py."""

    deciding_metric: str
    result_keys: tuple[str, ...]  # The first holds the predicted label.
    output_name = "probabilities"
    reads_scores = False

    @abc.abstractmethod
    def read_labels(self, examples: Sequence[LabelledText], reading: Reading) -> None:
        """Replaces each label as it was written by a `Label`, or by None if it is missing."""

    @abc.abstractmethod
    def flaw(self, label: Label, known: frozenset[str]) -> str | None:
        """Returns a phrase if a model with the `known` labels, or any model, cannot be scored against this label."""

    def check_new_labels(self, origin: str, examples: Sequence[LabelledText]) -> None:
        """Refuses a training file whose labels seem to be of another kind, unless the user has named them."""
        return None

    @abc.abstractmethod
    def new_head(self, training: Sequence[LabelledText], named: tuple[str, ...], usual: tuple[str, ...]) -> Head:
        """`named` are the labels that the user has given, and `usual` are those of the preset."""

    @abc.abstractmethod
    def targets(self, head: Head, label: Label | None) -> dict[str, Any]:
        """Returns the features that the loss reads."""

    @abc.abstractmethod
    def decide(self, head: Head, outputs: np.ndarray) -> Label: ...

    @abc.abstractmethod
    def result(self, head: Head, guess: Guess) -> Any:
        """Returns what a loaded model gives its caller."""

    @abc.abstractmethod
    def record(self, head: Head, guess: Guess) -> dict[str, Any]:
        """Returns what predictions.jsonl holds beside the texts."""

    @abc.abstractmethod
    def score(self, wanted: Sequence[Label], predicted: Sequence[Label]) -> Scores: ...


def by_label(head: ClassifierConfig, guess: Guess) -> dict[str, float]:
    return dict(zip(head.labels, guess.outputs.tolist(), strict=True))

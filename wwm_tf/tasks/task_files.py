"""The base class through which fine-tuning reads, scores and writes a task's files. It needs no TensorFlow."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.options import choices_of, fields_of
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks import overlap
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.scores import Scores

type Stratum = str | tuple[str, ...] | float


class TaskFiles[Example, Prediction, Head, Options: FineTuningOptions](abc.ABC):
    """Reads a task's files, chooses its head, scores predictions and writes them, as the user's options say."""

    deciding_metric: str  # The best checkpoint is the one at which this is highest.

    def __init__(self, options: Options) -> None:
        self.options = options

    def recipe(self, description: Description) -> Recipe:
        return self.options.preset_recipe

    @abc.abstractmethod
    def read(self, file: DataFile, head: Head | None, needs_labels: bool) -> list[Example]:
        """Returns a file's examples. `head` is None for the training file, from which the head is made."""

    def read_for_student(self, file: DataFile, head: Head, needs_labels: bool) -> list[Example]:
        """Returns examples for distillation to train on. `head` is the teacher's."""
        return self.read(file, head, needs_labels)

    def are_among(self, inputs: Sequence[Example], scored: Sequence[Example]) -> np.ndarray:
        """Tells for each of the `inputs` whether a student would learn a scored example from it."""
        return np.isin(overlap.digests(inputs), overlap.digests(scored))

    @abc.abstractmethod
    def new_head(self, training: Sequence[Example], description: Description) -> Head:
        """Returns the head to train over the model that `description` describes."""

    @abc.abstractmethod
    def stored_head(self, head: Head) -> Head:
        """Returns a trained model's head, with the changes that the options make to it."""

    def configure(self, processor: Any) -> None:
        """Applies the options that change predictions, but are not saved with the model."""
        return None

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[Example]] | None:
        """Scores the JSON `values` of `predicted` for `wwm-tf score`, or returns None if they are for another task.

        `given` holds --task_name and the options for reading `truth`.
        """
        return None

    @abc.abstractmethod
    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Scores | None:
        """Returns the scores, or None if the examples have no labels."""

    @abc.abstractmethod
    def prediction_files(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], head: Head
    ) -> Mapping[str, str | Iterable[str]]:
        """Returns each file's name and text. A large text may come in parts, so that it is never held whole."""

    def with_new_head(self, training: Sequence[Example], description: Description) -> Description:
        return description.with_settings(head=self.new_head(training, description))

    def model_from_scratch(self, training: Sequence[Example]) -> Description | None:
        """Returns the model to train when the options name none, if the task has such a model."""
        return None

    def without_training(self, description: Description) -> Description:
        """Returns the model as it is scored without training. A task whose head has no weights adds that head."""
        return description

    def token_counts(self, examples: Sequence[Example], description: Description) -> Sequence[int]:
        """Returns each example's whole length, if the default --max_seq_length should grow to fit these examples."""
        return ()

    def saved_after_scoring(self, saved: Head, used: Head) -> Head:
        """Returns the head to keep in a model's folder, after that model was scored with the settings in `used`."""
        return saved

    def stratum(self, example: Example) -> Stratum:
        """Returns the class, the classes or the score by which --eval_fraction balances its two parts."""
        return label if isinstance(label := getattr(example, "label", None), str) else ""

    def rate_multipliers(self, description: Description) -> Mapping[str, float]:
        return {}


def check_aligned(truth: DataFile, predicted: DataFile, wanted: Sequence[Any], found: Sequence[Any]) -> None:
    for example, prediction in zip(wanted, found, strict=False):
        if example.text.strip() != prediction.text.strip():
            raise UserError(f"{prediction.place}: its text is not that of {example.place}.")
    if len(wanted) != len(found):
        raise UserError(f"{predicted}: has {len(found):,} predictions, but {truth} has {len(wanted):,} examples.")


def check_given(task_options: Any, predicted: DataFile, given: dict[str, Any]) -> None:
    """Refuses the options of `wwm-tf score` that are for another task."""
    fields = fields_of(task_options)
    if (name := given.get("task_name")) not in (None, *choices_of(fields["task_name"])):
        raise UserError(f"{predicted}: --task_name={name} is for another kind of task than these predictions.")
    for name in given:
        if name not in fields or (name == "text_b_column" and not task_options.reads_pairs):
            raise UserError(f"{predicted}: holds predictions for which --{name} has no effect. Leave it out.")

"""The base class that turns examples into a model's inputs, and its outputs into predictions, using only NumPy."""

import abc
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.readers import labelled_texts
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.runtime.rows import Outputs, Rows

_NOTABLE_SHARE = 0.05

_log = logging.getLogger(__name__)

# Turns the outputs for all the encoded examples into one prediction for each of the original examples.
type Decoder[Prediction] = Callable[[Sequence[Outputs]], list[Prediction]]


class Processor[Example, Prediction, Head](abc.ABC):
    may_join_words = True  # Whether a variant may make one token of a whole Chinese word.
    compares_examples = False  # Whether a prediction depends on the other examples, as a rank among them does.
    takes_pairs: bool | None = False  # It is None if the model does not record this.
    classes: Sequence[str] = ()  # The labels that a file to predict may have beside its texts.
    # The keys of the input's texts and of the result, in the output of `wwm-tf predict`.
    text_keys: tuple[str, ...] = ("text", "text_b")
    result_keys: tuple[str, ...]

    def __init__(self, description: Description, read_weight: Callable[[str], np.ndarray]) -> None:
        """`read_weight` returns the current value of one of the head's tensors, for a decoder that needs it."""
        assert description.settings.max_seq_length
        self.description, self.read_weight = description, read_weight
        self.head = cast(Head, description.settings.head)
        self.tokenizer = description.tokenizer(self.may_join_words)
        self.max_length = description.settings.max_seq_length

    @property
    def input_features(self) -> list[str]:
        """Returns the features that the model reads in order to predict."""
        return self.description.input_features

    @abc.abstractmethod
    def encode(self, examples: Sequence[Example], for_training: bool = False) -> tuple[Rows, Decoder[Prediction]]: ...

    @abc.abstractmethod
    def example(self, text: str, second_text: str = "") -> Example:
        """Returns an example without a label."""

    @abc.abstractmethod
    def result(self, example: Example, prediction: Prediction) -> Any:
        """Returns what a loaded model gives its caller."""

    def result_values(self, result: Any) -> Iterable[Any]:
        """Returns a result's value for each of the `result_keys`."""
        return vars(result).values()

    @property
    def expected(self) -> Expected:
        """What `wwm-tf predict` expects of its input."""
        are_questions = "question" in self.text_keys
        return Expected(False, self.classes, self.takes_pairs, are_questions=are_questions, reads_labels=False)

    def each_input(self, file: DataFile, columns: ColumnOptions, sample_size: int) -> Iterator[Any]:
        """Yields the inputs of `wwm-tf predict` as they are read. Each has the attributes of a `LabelledText`."""
        return labelled_texts.each_text(file, columns, self.expected, sample_size)

    def arguments(self, given: Any) -> tuple[Any, ...]:
        """Returns the arguments of `example` for an input. They are its values for the `text_keys`."""
        return (given.text,) if given.text_b is None else (given.text, given.text_b)

    def report_truncation(self, count: int, total: int, origin: str) -> None:
        if count:
            _log.log(
                logging.WARNING if count > _NOTABLE_SHARE * total else logging.INFO,
                f"{origin and origin + ': '}{count:,} of {total:,} examples ({count / total:.0%}) are longer than "
                f"--max_seq_length={self.max_length} tokens, so they are truncated.",
            )

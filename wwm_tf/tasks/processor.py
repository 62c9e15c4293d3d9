"""The base class that turns examples into a model's inputs, and its outputs into predictions, using only NumPy."""

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.runtime.rows import Outputs, Rows

# Turns the outputs for all the encoded examples into one prediction for each of the original examples.
type Decoder[Prediction] = Callable[[Sequence[Outputs]], list[Prediction]]


class Processor[Example, Prediction, Head](abc.ABC):
    may_join_words = True  # Whether a variant may make one token of a whole Chinese word.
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

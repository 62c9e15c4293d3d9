"""The two halves of a fine-tuning task: what it makes of files, and what it does with a model."""

import abc
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tf_keras

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import models
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import HeadConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.runtime.predictor import Outputs
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.recipe import Recipe
from wwm_tf.tasks.fine_tuning.scores import Scores

# Turns the outputs of all the rows into one prediction for each example.
type Decoder[Prediction] = Callable[[Sequence[Outputs]], list[Prediction]]


class FineTuningTask[Example, Prediction](abc.ABC):
    """A model with its head: how examples become its rows, its loss, and how its outputs become predictions."""

    may_join_words = True  # Whether an exBERT's added Chinese words are single tokens.

    def __init__(self, description: Description, head: HeadConfig, execution: Execution) -> None:
        assert description.settings.max_seq_length
        self.tokenizer = description.tokenizer(self.may_join_words)
        self.max_length = description.settings.max_seq_length
        self._build = functools.partial(models.build, description.config, head, execution)

    @functools.cached_property
    def model(self) -> tf_keras.Model:
        """Built at its first use, which must be in the strategy's scope. A quantised model needs none."""
        return self._build()

    @abc.abstractmethod
    def encode(self, examples: Sequence[Example], for_training: bool = False) -> tuple[Rows, Decoder[Prediction]]: ...

    @abc.abstractmethod
    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        """Each row's "loss", and whatever the decoder needs of it."""

    @abc.abstractmethod
    def predictions(self, batch: Batch) -> Batch:
        """Only what the decoder needs, for a batch that may have no targets."""

    def row_weights(self, batch: Batch) -> tf.Tensor:
        """What each row's loss counts for. An empty row, which fills up a batch, counts for nothing."""
        return tf.cast(batch["input_mask"][:, 0], tf.float32)

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"task_loss": tf.reduce_sum(self.row_weights(batch))}

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        return {"task_loss": tf.reduce_sum(self.forward(batch, keys)["loss"])}

    def outputs(self, batch: Batch) -> Batch:
        return self.forward(batch, None) | {"weight": self.row_weights(batch)}


class DataSet[Example, Prediction, Head](abc.ABC):
    """A task's files under the user's flags: how to read them, score them, and write predictions for them."""

    head_type: type[Head]
    deciding_metric: str

    @abc.abstractmethod
    def recipe(self, description: Description) -> Recipe: ...

    @abc.abstractmethod
    def read(self, file: DataFile, head: Head | None, needs_labels: bool) -> list[Example]:
        """`head` is None for the training file, which decides it."""

    @abc.abstractmethod
    def new_head(self, training: Sequence[Example], description: Description) -> Head:
        """The head to train over the model that `description` describes."""

    @abc.abstractmethod
    def stored_head(self, head: Head) -> Head:
        """A trained model's head, with what the flags add to it."""

    @abc.abstractmethod
    def task(
        self, description: Description, head: Head, execution: Execution
    ) -> FineTuningTask[Example, Prediction]: ...

    @abc.abstractmethod
    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Scores | None:
        """None if the examples have no labels to be scored by."""

    @abc.abstractmethod
    def prediction_files(
        self, examples: Sequence[Example], predictions: Sequence[Prediction], head: Head
    ) -> Mapping[str, str | Iterable[str]]:
        """Returns each file's name and text. A large text may come in parts, so that it is never held whole."""

    def with_new_head(self, training: Sequence[Example], description: Description) -> Description:
        return description.with_settings(head=self.new_head(training, description))

    def model_from_scratch(self, training: Sequence[Example]) -> Description | None:
        """The model to train when the flags name none, if the task has one."""
        return None

    def token_counts(self, examples: Sequence[Example], description: Description) -> Sequence[int]:
        """Returns each example's uncut length, if the default --max_seq_length should grow to fit these examples."""
        return ()

    def saved_after_scoring(self, saved: Head, used: Head) -> Head:
        """Returns the head to keep in a model's folder, after that model was scored with the settings in `used`."""
        return saved

    def rate_multipliers(self, description: Description) -> Mapping[str, float]:
        return {}


type AnyDataSet = DataSet[Any, Any, Any]

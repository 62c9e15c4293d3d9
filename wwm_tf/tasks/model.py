"""The base class of a task's model: the encoder with a head and a loss. It is the trainer's `Objective`."""

from collections.abc import Iterable

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime.rows import Rows


def ungrouped(batch: Batch, features: Iterable[str]) -> Batch:
    """Makes each row of a group a row of the batch: [examples, group, length] -> [examples * group, length]"""
    return {name: tf.reshape(batch[name], [-1, tf.shape(batch[name])[-1]]) for name in features}


class TaskModel(tf_keras.Model):
    """A subclass is built from a `Description` and an `Execution`. It keeps its encoder in `encoder`."""

    optional_scopes: tuple[str, ...] = ()  # The parts that it only keeps, so that it can predict without them.
    # For distillation:
    gives_vectors = False  # Whether `logits` are as wide as the encoder.
    copied_scopes: tuple[str, ...] = ()  # The parts that come after `logits`. A student takes the teacher's.

    @property
    def model(self) -> tf_keras.Model:
        return self

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        """Returns each example's "loss", and all that `predictions` returns."""
        raise NotImplementedError

    def predictions(self, batch: Batch) -> Batch:
        """Returns what the decoder needs, for a batch that may have no targets."""
        raise NotImplementedError

    def exported(self, batch: Batch) -> Batch:
        """Returns the outputs of the SavedModel's signature."""
        return self.predictions(batch)

    def fit_bias(self, training: Rows) -> None:
        """Sets where a new head starts, from the training examples. A head that is loaded replaces that."""

    def example_weights(self, batch: Batch) -> tf.Tensor:
        """Returns the weight of each example's loss. The empty example that fills up a batch has weight zero."""
        mask = batch["input_mask"]
        return tf.cast(tf.reduce_max(mask, axis=list(range(1, mask.shape.rank))), tf.float32)

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {"task_loss": tf.reduce_sum(self.example_weights(batch))}

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        return {"task_loss": tf.reduce_sum(self.forward(batch, keys)["loss"])}

    def scored_outputs(self, batch: Batch) -> Batch:
        return self.forward(batch, None) | {"weight": self.example_weights(batch)}

    def logits(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        """Returns the outputs that a student learns from its teacher. The batch is encoded as for prediction."""
        return self(batch, keys)

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        """Returns how far each row's `logits` are from the teacher's. By default, that is the squared error."""
        return tf.reduce_sum(tf.square(own - target), axis=list(range(1, own.shape.rank)))

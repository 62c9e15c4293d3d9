"""The interface between the trainer and what it optimises."""

from typing import Protocol, runtime_checkable

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch


class Objective(Protocol):
    """Each metric is a sum divided by a count, so micro-batches, replicas and batches add up exactly.

    The loss is the total of the metrics whose names end in "_loss".
    """

    @property
    def model(self) -> tf_keras.Model: ...

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Returns each metric's denominator, which does not depend on the model."""

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        """Returns each metric's numerator. Dropout is on if there are keys."""


@runtime_checkable
class CoupledObjective(Objective, Protocol):
    """An objective whose loss compares examples with each other, as one with in-batch negatives does.

    The trainer gives it the whole global batch, however many micro-batches and replicas there are. It minimises
    `coupled_loss` alone, and `sums` serves only for evaluation. Without groups, representations have no such axis.
    """

    representation_size: int

    def representations(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        """Returns all that the loss needs from the model, as float32 [batch, rows of a group, size]."""

    def coupled_loss(self, representations: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Returns the mean loss of a global batch. It must use no trained variable."""


def means(sums: dict[str, tf.Tensor], counts: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Returns the metrics and their total "loss". A metric with nothing to count is zero."""
    metrics = {name: tf.math.divide_no_nan(sums[name], counts[name]) for name in sums}
    return metrics | {"loss": tf.add_n([value for name, value in metrics.items() if name.endswith("_loss")])}

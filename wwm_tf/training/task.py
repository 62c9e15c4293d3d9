"""What the trainer needs to know of a task."""

from typing import Protocol

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch


class Task(Protocol):
    """Each metric is a sum over a count, so parts of a batch, replicas and batches add up exactly.

    The loss is the total of the metrics whose names end in "_loss".
    """

    @property
    def model(self) -> tf_keras.Model: ...

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Each metric's denominator, which does not depend on the model."""

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        """Each metric's numerator. Dropout is on if there are keys."""


def means(sums: dict[str, tf.Tensor], counts: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """The metrics, and their "loss". A metric with nothing to count is zero."""
    metrics = {name: tf.math.divide_no_nan(sums[name], counts[name]) for name in sums}
    return metrics | {"loss": tf.add_n([value for name, value in metrics.items() if name.endswith("_loss")])}

"""Keeps float16's small gradients from vanishing, by scaling the loss up as far as it goes without overflow."""

import tensorflow as tf

NAME = "log2_loss_scale"
_FIRST, _HIGHEST = 15.0, 24.0
_STEPS_TO_DOUBLE = 2000


class LossScale:
    """It halves at each overflow, and doubles after a long while without one."""

    def __init__(self) -> None:
        # Every replica sees the same summed gradients, so each can keep its own copy in step.
        self.exponent = tf.Variable(
            _FIRST,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )

    def value(self) -> tf.Tensor:
        return 2.0 ** tf.floor(self.exponent)

    def update(self, is_finite: tf.Tensor) -> None:
        self.exponent.assign(tf.minimum(self.exponent + tf.where(is_finite, 1 / _STEPS_TO_DOUBLE, -1.0), _HIGHEST))

"""How far a student's logits are from its teacher's, after both are divided by a temperature.

Each result is the Kullback-Leibler divergence times the temperature. Its gradient is then a difference of two
probabilities, as that of cross-entropy is, so the temperature does not change the balance with other losses.
"""

import tensorflow as tf


def of_softmax(own: tf.Tensor, target: tf.Tensor, temperature: float, axis: int = -1) -> tf.Tensor:
    """The result lacks `axis`."""
    own, target = (tf.nn.log_softmax(logits / temperature, axis) for logits in (own, target))
    return temperature * tf.reduce_sum(tf.exp(target) * (target - own), axis)


def of_sigmoid(own: tf.Tensor, target: tf.Tensor, temperature: float) -> tf.Tensor:
    """The result has one value for each logit."""
    own, target = own / temperature, target / temperature
    return temperature * (tf.sigmoid(target) * (target - own) + tf.math.softplus(own) - tf.math.softplus(target))

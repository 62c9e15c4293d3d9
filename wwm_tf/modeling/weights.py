"""A model's variables by their checkpoint names, and their first values."""

import zlib
from collections.abc import Callable

import tensorflow as tf
import tf_keras


def name_of(variable: tf.Variable) -> str:
    return variable.name.removesuffix(":0")


def by_name(model: tf_keras.layers.Layer) -> dict[str, tf.Variable]:
    return {name_of(variable): variable for variable in model.weights}


def randomize(
    model: tf_keras.layers.Layer, seed: int, deviation: float, is_chosen: Callable[[str], object] = bool
) -> None:
    """Draws the matrices whose names are chosen. Each depends only on the seed and its own name."""
    for name, variable in by_name(model).items():
        if is_chosen(name) and variable.trainable and variable.shape.rank > 1:
            key = tf.constant([seed, zlib.crc32(name.encode())], tf.int64)
            variable.assign(
                tf.random.stateless_truncated_normal(variable.shape, key, stddev=_deviation(variable, deviation))
            )


def _deviation(variable: tf.Variable, usual: float) -> float:
    """A lexicon encoder's layers are 20 to 1,500 wide, and no one deviation would suit them all."""
    if not variable.name.startswith("lexicon/"):
        return usual
    return variable.shape[-2] ** -0.5 if name_of(variable).endswith("kernel") else 0.1

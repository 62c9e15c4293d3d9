"""A model's variables by their checkpoint names, and their initial values."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras


def name_of(variable: tf.Variable) -> str:
    return variable.name.removesuffix(":0")


def by_name(model: tf_keras.layers.Layer) -> dict[str, tf.Variable]:
    return {name_of(variable): variable for variable in model.weights}


def value_of(model: tf_keras.layers.Layer, name: str) -> np.ndarray:
    return by_name(model)[name].numpy()


def randomize(model: Any, seed: int, deviation: float, is_chosen: Callable[[str], object] = bool) -> None:
    """Initialises the matrices whose names are chosen. Each depends only on the seed and its own name.

    A model may set the deviation of some variables itself, through a method `initial_deviation`.
    """
    own_deviation = getattr(model, "initial_deviation", lambda variable: None)
    for name, variable in by_name(model).items():
        if is_chosen(name) and variable.trainable and variable.shape.rank > 1:
            key = tf.constant([seed, zlib.crc32(name.encode())], tf.int64)
            stddev = own_deviation(variable) or deviation
            variable.assign(tf.random.stateless_truncated_normal(variable.shape, key, stddev=stddev))

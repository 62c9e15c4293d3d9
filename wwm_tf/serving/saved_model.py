"""A model's computations as a SavedModel, which TensorFlow alone can serve."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.tagger import character_counts
from wwm_tf.serving.services import Services


def write(folder: str, services: Services) -> None:
    """It has a signature for each service. The head's is also the default one."""
    computations = {name: services.computation(name) for name in services.names}
    if "tag" in computations:
        computations["tag"] = lambda batch: _with_tags(services, batch)
    save(folder, services, computations | {"serving_default": computations[services.names[0]]})


def save(folder: str, services: Services, computations: dict[str, Callable[[Batch], Batch]]) -> None:
    @functools.cache
    def traced(compute: Callable[[Batch], Batch], name: str) -> Any:
        specs = {feature: tf.TensorSpec([None, None], tf.int32, feature) for feature in services.inputs(name)}
        return tf.function(lambda **batch: compute(batch), autograph=False).get_concrete_function(**specs)

    signatures = {
        name: traced(compute, name if name in services.names else services.names[0])
        for name, compute in computations.items()
    }
    # A bare module, because Keras would trace and save every layer's call as well.
    root = tf.Module()
    root.weights = list(services.model.weights)
    tf.saved_model.save(root, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))


def _with_tags(services: Services, batch: Batch) -> Batch:
    emissions, crf, lengths = services.model(batch), services.model.crf, character_counts(batch)
    tags = crf.chain().best_paths(emissions, lengths)[0] if crf else tf.argmax(emissions, -1, tf.int32)
    return {"emissions": emissions, "tag_ids": tags * tf.sequence_mask(lengths, tf.shape(tags)[1], tf.int32)}

"""Writes a model's methods as a SavedModel, which TensorFlow alone can serve."""

from typing import Any

import tensorflow as tf

from wwm_tf.serving.keras_runtime import KerasRuntime
from wwm_tf.serving.methods import Methods


def write(folder: str, runtime: KerasRuntime, is_for_quantizing: bool = False) -> None:
    """It has a signature for each method. The head's is also the default one."""
    methods = runtime.methods

    def traced(name: str) -> Any:
        is_exported = methods.task and name == methods.task.method and not is_for_quantizing
        compute = runtime.model.exported if is_exported else runtime.computation(name)
        specs = {feature: tf.TensorSpec([None, None], tf.int32, feature) for feature in methods.input_features(name)}
        return tf.function(lambda **batch: compute(batch), autograph=False).get_concrete_function(**specs)

    signatures = {name: traced(name) for name in methods.names}
    if not is_for_quantizing:
        signatures["serving_default"] = signatures[methods.names[0]]
    # A bare module, because Keras would trace and save every layer's call as well.
    root = tf.Module()
    root.weights = list(runtime.model.weights)
    tf.saved_model.save(root, folder, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False))


def sample_code(methods: Methods) -> str:
    """Returns a program that runs the SavedModel in its own folder."""
    name = methods.task.method if methods.task else "embed"
    second = "是" if methods.task and methods.processor.takes_pairs else None
    inputs = {feature: values.tolist() for feature, values in methods.batch("好", second, truncate=True).items()}
    return (
        f"import tensorflow as tf\n\ninputs = {inputs}  # Token ids are lines of vocab.txt, counted from 0.\n"
        f'model = tf.saved_model.load(".")\n'
        f'print(model.signatures["{name}"](**{{name: tf.constant(rows, tf.int32) for name, rows in inputs.items()}}))'
    )

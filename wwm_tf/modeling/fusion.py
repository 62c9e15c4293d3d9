"""Compiles the arithmetic between matrix products, and leaves the products to oneDNN or cuBLAS.

XLA's products are slower than oneDNN's on a CPU, and a whole step would be compiled anew for each shape.
But TensorFlow makes a pass over memory for every elementwise operation, and XLA makes one for a whole chain.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops

Chain = Callable[..., tf.Tensor]


@functools.cache
def compiled(chain: Chain) -> Chain:
    return tf.function(chain, jit_compile=True, autograph=False)


@functools.cache
def run(chain: Chain, fuse: bool) -> Chain:
    """With `fuse`, returns `chain` as one forward and one backward kernel, which keep only its inputs in between.

    Pass tensors to the result by position, and other settings by keyword.
    """

    @compiled
    def backward(upstream: tf.Tensor, *inputs: tf.Tensor, **settings: object) -> list[tf.Tensor | None]:
        floats = [tensor for tensor in inputs if tensor.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(floats)
            output = chain(*inputs, **settings)
        gradients = iter(tape.gradient(output, floats, output_gradients=upstream))
        return [next(gradients) if tensor.dtype.is_floating else None for tensor in inputs]

    def call(*inputs: tf.Tensor, **settings: object) -> tf.Tensor:
        @for_tapes
        @tf.custom_gradient
        def apply(*inputs: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor | None]]]:
            output = compiled(chain)(*map(tf.stop_gradient, inputs), **settings)
            return output, lambda upstream: backward(tf.convert_to_tensor(upstream), *inputs, **settings)

        return apply(*map(tf.convert_to_tensor, inputs))

    return call if fuse else chain


def for_tapes(with_gradient: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the result of tf.custom_gradient or tf.recompute_grad, so that it does not keep the model in memory.

    Each traced call adds to a global table that only tf.gradients reads, and which is never cleared. That entry would
    keep the graph, the weights and the optimizer state until the process ends. TensorFlow has no public way to drop it.
    """

    def call(*inputs: tf.Tensor) -> Any:
        table = ops.gradient_registry._registry
        size, result = len(table), with_gradient(*inputs)
        for name in list(itertools.islice(table, size, None)):
            if name.startswith("CustomGradient-"):
                del table[name]
        return result

    return call

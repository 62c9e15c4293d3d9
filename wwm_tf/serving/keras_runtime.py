"""Runs a model's computations in TensorFlow, on its first GPU or else the CPU."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import loading, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.execution import Execution
from wwm_tf.runtime import connection
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.predictor import Outputs, Predictor
from wwm_tf.runtime.rows import Rows
from wwm_tf.serving.services import Services

_BATCHES_BEFORE_TRACING = 8  # A small job should not wait for a trace.


class KerasRuntime:
    def __init__(
        self, description: Description, tensors: Mapping[str, np.ndarray], execution: Execution, length: int | None
    ) -> None:
        kind = "GPU" if connection.prepare_devices() else "CPU"
        self.services = services = Services(description, execution, length)
        loaded = loading.load(
            services.model, tensors, description.name, names.HEADS if description.settings.head else ()
        )
        if names.MASKED_LM in loaded.missing_heads or loaded.has_untrained_masked_lm_head:
            services.names.remove("fill_mask")
        devices = Devices(tf.distribute.get_strategy(), kind)
        self._predictors = {
            name: Predictor(services.computation(name), devices, services.length, eager_batches=_BATCHES_BEFORE_TRACING)
            for name in services.names
        }

    def __call__(self, name: str, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        return self._predictors[name].each(rows)

"""Runs a model's methods in TensorFlow, on the first GPU or else the CPU."""

import functools
import zlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from wwm_tf import startup
from wwm_tf.checkpoints import loading
from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import weights
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.layout import PaddedLayout
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.runtime import connection
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.serving.methods import Methods
from wwm_tf.tasks.pooling import pooled

_BATCHES_BEFORE_TRACING = 8  # A small job should not wait for a trace.


class KerasRuntime:
    def __init__(
        self,
        description: Description,
        tensors: Mapping[str, np.ndarray],
        execution: Execution = PLAIN,
        length: int | None = None,
    ) -> None:
        with startup.muted():  # Without a GPU, TensorFlow reports that CUDA has failed.
            kind = "GPU" if connection.prepare_devices() else "CPU"
        self.methods = methods = Methods(description, length, lambda name: weights.value_of(self.model, name))
        self.model, loaded = loading.load_whole(methods.description, tensors, execution)
        self._loaded_names = list(loaded.tensors)
        if not loaded.fills_masks:
            methods.names.remove("fill_mask")
        devices = Devices(tf.distribute.get_strategy(), kind).for_model(methods.description)
        self._predictors = {
            name: Predictor(self.computation(name), devices, methods.length, eager_batches=_BATCHES_BEFORE_TRACING)
            for name in methods.names
        }

    def __call__(self, name: str, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        return self._predictors[name].each(rows)

    def trace_at_once(self) -> None:
        for predictor in self._predictors.values():
            predictor.eager_batches = 0

    def computation(self, name: str) -> Callable[[Batch], Batch]:
        if name == "embed":
            return functools.partial(pooled, self.methods.description, self.model.encoder)
        return functools.partial(_masked_tokens, self.model) if name == "fill_mask" else self.model.predictions

    def checksum(self) -> int:
        return functools.reduce(lambda total, item: zlib.crc32(item.numpy().data, total), self.model.weights, 0)

    def tensors(self) -> dict[str, np.ndarray]:
        """Returns the current values of the tensors that were loaded."""
        variables = weights.by_name(self.model)
        return {name: variables[name].numpy() for name in self._loaded_names}


def _masked_tokens(model: BertPretrainer, batch: Batch) -> Batch:
    """probabilities, [batch, masks, vocabulary]"""
    positions = batch["masked_lm_positions"]
    wanted = PaddedLayout(positions >= 0)
    logits = model.masked_lm(model.encoder.states_at(batch, positions, wanted), model.encoder.embeddings.word_tables)
    return {"probabilities": wanted.to_grid(tf.nn.softmax(logits))}

"""Runs a model with 8-bit weights on LiteRT, without TensorFlow. Activations are quantised token by token."""

import os
import threading
from collections.abc import Iterator

import numpy as np

from wwm_tf import startup
from wwm_tf.checkpoints import locations, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.pretraining.create.workers import available_cores
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.serving.methods import Methods

FOLDER, FILE = "quantized", "model.tflite"
_POSITIONS = 512  # In a batch, padding included.
_WIDTH_MULTIPLE = 8


def find(path: str) -> str | None:
    """The model's file, from its path, its folder, or the export's."""
    if files.is_folder(path) and locations.weights_in(path):
        return None
    candidates = (path, os.path.join(path, FILE), os.path.join(path, FOLDER, FILE))
    return next((file for file in candidates if file.endswith(".tflite") and files.is_regular(file)), None)


class QuantizedRuntime:
    def __init__(self, file: str, description: Description, length: int | None) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.methods = methods = Methods(description, length, self._read_weight)
        try:
            with files.local_copy(file) as local:
                self._interpreter = Interpreter(local, num_threads=available_cores())
        except ValueError as error:
            raise UserError(f"{file}: cut short or damaged ({first_line(error)}).") from None
        methods.names = [name for name in methods.names if name in self._interpreter.get_signature_list()]
        self._runners = {name: self._interpreter.get_signature_runner(name) for name in methods.names}
        self._lock, self._has_run = threading.Lock(), False  # An interpreter has one set of buffers.
        head = description.settings.head
        self._head_file = os.path.join(os.path.dirname(file), head.head_file if head else "")
        self._weights = pytorch_format.read_safetensors(self._head_file) if files.is_regular(self._head_file) else {}

    def __call__(self, name: str, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        for numbers, width in _batches(rows, self.methods.description.config.max_position_embeddings):
            batch = rows.batch(numbers, width)
            with self._lock, startup.muted(not self._has_run):  # LiteRT announces its kernels at the first call.
                arrays = self._runners[name](
                    **{feature: batch[feature] for feature in self.methods.input_features(name)}
                )
                self._has_run = True
            for index, number in enumerate(numbers.tolist()):
                yield number, {output: array[index] for output, array in arrays.items()}

    def _read_weight(self, name: str) -> np.ndarray:
        if name not in self._weights:
            raise UserError(f"{self._head_file}: is missing, or lacks {name}. Export the model again.")
        return self._weights[name]


def _batches(rows: Rows, max_width: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yields the row numbers and the width of each batch, widest first.

    A row's width follows from its own length alone. Another width changes the last bit of a sum, and rounding to
    8 bits can make that a thousandth of the result, which would then depend on the other texts.
    """
    widths = np.minimum(rows.lengths + -rows.lengths % _WIDTH_MULTIPLE, max_width)
    for width in np.unique(widths)[::-1].tolist():
        numbers, size = np.flatnonzero(widths == width), max(_POSITIONS // width, 1)
        for start in range(0, len(numbers), size):
            yield numbers[start : start + size], width

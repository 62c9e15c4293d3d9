"""A model with 8-bit weights, on LiteRT. Activations are quantised a token at a time, as it runs."""

import os
import tempfile
import threading
from collections.abc import Iterator

import tensorflow as tf

from wwm_tf.checkpoints import loading, locations, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.modeling import weights
from wwm_tf.modeling.crf import Crf
from wwm_tf.modeling.execution import PLAIN
from wwm_tf.modeling.head_configs import TaggerConfig
from wwm_tf.pretraining.create.workers import available_cores
from wwm_tf.runtime.predictor import Outputs, like_lengths
from wwm_tf.runtime.rows import Rows
from wwm_tf.serving import saved_model, smoothing
from wwm_tf.serving.services import Services
from wwm_tf.tasks.tagging.task import TaggingTask

FOLDER, FILE = "quantized", "model.tflite"
_POSITIONS = 512  # In a batch, padding included.


def obstacle(description: Description) -> str | None:
    head = description.settings.head
    if isinstance(head, TaggerConfig) and (head.has_own_layers or not description.config.is_bert):
        return f"{description.name}: has no quantised form. Of taggers, only BERT with a softmax or crf head has one."
    return None


def write(folder: str, services: Services) -> None:
    """It changes the weights of `services`."""
    smoothing.smooth(services.model.encoder, services.description.known_vocabulary)
    with tempfile.TemporaryDirectory(dir=folder) as source:
        saved_model.save(source, services, {name: services.computation(name) for name in services.names})
        converter = tf.lite.TFLiteConverter.from_saved_model(source, services.names)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter._experimental_disable_fuse_mul_and_fc = True  # Or it would undo the smoothing.
        content = converter.convert()
    with open(os.path.join(folder, FILE), "wb") as stream:
        stream.write(content)
    if crf := getattr(services.model, "crf", None):
        scores = {name: variable.numpy() for name, variable in weights.by_name(crf).items()}
        pytorch_format.write_safetensors(os.path.join(folder, locations.TAGGER_FILE), scores)


def find(path: str) -> str | None:
    """The model's file, from its path, its folder, or the export's."""
    if files.is_folder(path) and locations.weights_in(path):
        return None
    candidates = (path, os.path.join(path, FILE), os.path.join(path, FOLDER, FILE))
    return next((file for file in candidates if file.endswith(".tflite") and files.is_regular(file)), None)


class QuantizedRuntime:
    def __init__(self, file: str, description: Description, length: int | None) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.services = services = Services(description, PLAIN, length)
        try:
            with files.local_copy(file) as local:
                self._interpreter = Interpreter(local, num_threads=available_cores())
        except ValueError as error:
            raise UserError(f"{file}: cut short or damaged ({first_line(error)}).") from None
        services.names = [name for name in services.names if name in self._interpreter.get_signature_list()]
        self._runners = {name: self._interpreter.get_signature_runner(name) for name in services.names}
        self._lock = threading.Lock()  # An interpreter has one set of buffers.
        head = description.settings.head
        if isinstance(head, TaggerConfig) and head.head == "crf" and isinstance(services.task, TaggingTask):
            path = os.path.join(os.path.dirname(file), locations.TAGGER_FILE)
            services.task.crf = Crf(description.config, head.labels)
            loading.load(services.task.crf, pytorch_format.read_safetensors(path), path, ["crf/"])

    def __call__(self, name: str, rows: Rows) -> Iterator[tuple[int, Outputs]]:
        for numbers in like_lengths(rows.lengths, lambda width: max(_POSITIONS // width, 1)):
            batch = rows.batch(tf.constant(numbers, tf.int32), int(rows.lengths[numbers[0]]))
            with self._lock:
                arrays = self._runners[name](
                    **{feature: batch[feature].numpy() for feature in self.services.inputs(name)}
                )
            for index, number in enumerate(numbers.tolist()):
                yield number, {output: array[index] for output, array in arrays.items()}

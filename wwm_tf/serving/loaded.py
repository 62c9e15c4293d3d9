"""Opens a model into a runtime, describes it, and saves it again. `Model` adds the methods that predict."""

import dataclasses
import functools
import logging
import os
import tempfile
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from wwm_tf import catalog, startup
from wwm_tf.checkpoints import locations, overwriting
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.checkpoints.provenance import Provenance
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.modeling.execution import Execution
from wwm_tf.options import Path, build
from wwm_tf.serving import quantized, saving
from wwm_tf.serving.methods import Methods
from wwm_tf.serving.options import LoadOptions, SaveOptions
from wwm_tf.serving.texts import Texts, unzipped
from wwm_tf.tasks import overlap
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.task import Task
from wwm_tf.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from wwm_tf.serving.keras_encoder import Encoder

_log = logging.getLogger(__name__)


class LoadedModel:
    def __init__(self, path: str, options: LoadOptions) -> None:
        startup.check_not_forked()
        self._runtime: Any
        self._checksum: int | None = None  # That of the weights when `encoder` was first used.
        if file := quantized.find(path):
            if options.precision != "float32":
                raise UserError(f"{path}: is quantised, so precision={options.precision} has no effect. Leave it out.")
            self._source = locations.WeightsPath(file, is_pytorch=False)
            self._stored = Description.read(path, self._source, options)
            self._runtime = quantized.QuantizedRuntime(file, self._stored, options.max_seq_length)
        else:
            stored = open_model(path, options)
            startup.import_tensorflow()
            from wwm_tf.serving.keras_runtime import KerasRuntime

            self._source, self._stored = stored.weights, stored.description
            self._declared_head = stored.encoder_description.settings.head
            if options.max_seq_length:  # The model is saved with it.
                pooling = self._stored.settings.pooling
                pooling = pooling and dataclasses.replace(pooling, max_length=options.max_seq_length)
                self._stored = self._stored.with_settings(max_seq_length=options.max_seq_length, pooling=pooling)
            execution = Execution(precision=options.precision)
            self._runtime = KerasRuntime(self._stored, stored.tensors, execution, options.max_seq_length)
        self._methods: Methods = self._runtime.methods
        self._training_digests = overlap.training_digests(self._source.path)
        # The files stand for this model only if no option has changed it, and until they are changed themselves.
        is_changed = options.max_seq_length or any(vars(options)[name] for name in vars(options) if "_file" in name)
        self._source_version = None if is_changed else self._source.version()
        self._source = dataclasses.replace(self._source, path=files.absolute(self._source.path))

    def __fspath__(self) -> str:
        """Returns a path that holds the model as it is now, so that a loaded model can stand wherever a path can."""
        self._check_not_quantized("cannot be trained or converted")
        if self._source_version and self._source_version == self._source.version() and not self._is_tuned():
            return self._source.path
        from wwm_tf.checkpoints import google_format

        self._stored.with_settings(head=self._declared_head).write(folder := self._copy.name)
        google_format.write(os.path.join(folder, "bert_model.ckpt"), self._runtime.tensors())
        return folder

    @functools.cached_property
    def _copy(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="wwm_tf-")  # It is removed along with the model.

    def __repr__(self) -> str:
        return f"<wwm_tf model {self._methods.description.name}: {', '.join(self.methods)}>"

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of the methods that this model supports."""
        return tuple(self._methods.names)

    @property
    def processor(self) -> Processor[Any, Any, Any]:
        """The object that encodes examples for the fine-tuned head. It is not part of the stable interface."""
        self._task()
        return self._methods.processor

    @property
    def takes_pairs(self) -> bool | None:
        """Whether the head takes pairs of texts. It is None for a classifier that does not record this."""
        return self._methods.processor.takes_pairs if self._methods.task else False

    @property
    def labels(self) -> tuple[str, ...]:
        """A classifier's labels or a tagger's tags."""
        return getattr(self._methods.description.settings.head, "labels", ())

    @property
    def tokenizer(self) -> Tokenizer:
        return self._methods.tokenizer

    @functools.cached_property
    def encoder(self) -> "Encoder":
        """The encoder as a `tf_keras` layer. It shares this model's weights, so training it changes this model."""
        self.check_has("embed")
        self._check_not_quantized("has no Keras encoder")
        from wwm_tf.serving.keras_encoder import Encoder

        self._checksum = self._runtime.checksum()
        return Encoder({}, shared=self._runtime.model.encoder)

    def inputs(
        self, texts: Texts | Iterable[tuple[str, str]], second_texts: Texts | None = None, truncate: bool = False
    ) -> dict[str, np.ndarray]:
        """Returns a padded batch for the encoder or for an export. A tagger's has all that its signature takes.

        Args:
            texts: Texts, or pairs of texts.
            second_texts: The second text of each pair, if `texts` holds the first.
            truncate: Whether to truncate what is longer than max_seq_length. Otherwise it is refused. A
                tagger's sentences cannot be truncated.

        Example:
            model.inputs(["他去了北京。"], ["他在北京。"])["segment_ids"]
        """
        startup.check_not_forked()
        return self._methods.batch(*unzipped(texts, second_texts), truncate)

    def save(self, folder: Path, format: str = "tensorflow") -> None:
        """Writes the model as it is now, including any training of its `encoder`. `load` opens the result.

        Args:
            folder: A new folder.
            format: "tensorflow" for Google's layout, "pytorch" for a bundle that transformers loads, or one of the
                exports for serving: "saved_model", "quantized" or "onnx". Of those, `load` opens only the second.

        Example:
            model.save("bundle", format="pytorch")
        """
        self._check_not_quantized("cannot be saved in another format")
        startup.check_not_forked()
        overwriting.check(options := build(SaveOptions, {"output_dir": folder, "format": format}, prefix=""))
        description = self._stored
        if self._is_tuned() or not self._source_version:  # Then the recorded scores are not those of this model.
            description = dataclasses.replace(description, provenance=Provenance(description.provenance.base_model))
        with startup.session():
            _log.info("%s", saving.save(description, self._runtime.tensors(), options.output_dir, options.format))

    def expect_many_calls(self) -> None:
        """Has each method traced at its next call, and not after several. It is not part of the stable interface."""
        if not isinstance(self._runtime, quantized.QuantizedRuntime):
            self._runtime.trace_at_once()

    def check_has(self, method: str) -> None:
        startup.check_not_forked()
        if method in self.methods:
            return
        commands = {task.method: task.command for task in catalog.tasks().values()}
        lack = f"has no head for {method}. Fine-tune it with wwm_tf.finetune or {commands.get(method)}"
        if method == "embed":
            lack = "has no BERT layers"
        elif method == "fill_mask":
            lack = "has no masked-LM head, or one that is untrained. Train one with run_pretraining.py"
        raise UserError(f"{self._methods.description.name}: {lack}. It can {' and '.join(self.methods)}.")

    def _is_tuned(self) -> bool:
        return self._checksum is not None and self._checksum != self._runtime.checksum()

    def _task(self) -> Task:
        startup.check_not_forked()
        if not self._methods.task:
            raise UserError(f"{self._stored.name}: is not fine-tuned. Train a head with wwm_tf.finetune.")
        return self._methods.task

    def _check_not_quantized(self, lack: str) -> None:
        if isinstance(self._runtime, quantized.QuantizedRuntime):
            raise UserError(f"A quantised model {lack}. Load the model that it was exported from.")

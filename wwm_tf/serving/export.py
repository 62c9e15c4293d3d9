"""Writes a model's serving forms into a new folder, all or nothing."""

import os
import shutil
import tempfile
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import model_card, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling import weights
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.serving import onnx_export, quantized, saved_model, smoothing
from wwm_tf.serving.keras_runtime import KerasRuntime
from wwm_tf.serving.methods import Methods

SAVED_MODEL = "saved_model"


def write(description: Description, tensors: Mapping[str, np.ndarray], folder: str, only: str | None) -> list[str]:
    """Returns what to tell the user."""
    if files.is_remote(folder) or (files.exists(folder) and (not files.is_folder(folder) or files.names_in(folder))):
        raise UserError(f"{folder}: is in use, or is not a local folder. Name a new folder.")
    if description.settings.pooling and not description.settings.head:
        description.settings.pooling.check_supported(description.name)
    forms, remarks = [only] if only else [SAVED_MODEL, quantized.FOLDER], []
    head = description.settings.head
    if onnx_export.FOLDER in forms:
        onnx_export.check_possible(description, tensors)
    if quantized.FOLDER in forms and not (description.config.is_bert and (not head or head.can_be_quantized)):
        obstacle = f"{description.name}: has no quantised form. That needs BERT, and a head without recurrent layers."
        if only:
            raise UserError(obstacle)
        forms.remove(quantized.FOLDER)
        remarks.append(obstacle)
    with staging.folder_for(folder) as staged:
        for form in forms:
            os.mkdir(inner := os.path.join(staged, form))
            if form == onnx_export.FOLDER:
                remarks.append(f"Wrote {os.path.join(folder, form)}. {onnx_export.write(inner, description, tensors)}")
                continue
            # LiteRT wants each tensor's shape to follow from the inputs' shapes, so there padding is computed.
            execution = PLAIN if form == SAVED_MODEL else Execution(static_shapes=True)
            runtime = KerasRuntime(description, tensors, execution)
            (saved_model.write if form == SAVED_MODEL else _write_quantized)(inner, runtime)
            runtime.methods.description.write(inner)
            _write_card(inner, form, runtime.methods)
            remarks.append(f"Wrote {os.path.join(folder, form)}, which can {' and '.join(runtime.methods.names)}.")
        files.make_folder(folder)
        for form in forms:
            shutil.move(os.path.join(staged, form), os.path.join(folder, form))
    return remarks


def _write_card(folder: str, form: str, methods: Methods) -> None:
    usage = model_card.usage_of(methods.description, "fill_mask" in methods.names)
    if form == SAVED_MODEL:
        model_card.write(folder, methods.description, usage, "tensorflow", saved_model.sample_code(methods))
    else:
        notes = ["Its weights have 8 bits. Any scores below are from before quantising."]
        model_card.write(folder, methods.description, usage, "wwm_tf", model_card.for_wwm_tf(usage), notes)


def _write_quantized(folder: str, runtime: KerasRuntime) -> None:
    """It changes the weights of `runtime`."""
    description = runtime.methods.description
    smoothing.smooth(runtime.model.encoder, description.known_vocabulary)
    with tempfile.TemporaryDirectory(dir=folder) as source:
        saved_model.write(source, runtime, is_for_quantizing=True)
        converter = tf.lite.TFLiteConverter.from_saved_model(source, runtime.methods.names)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter._experimental_disable_fuse_mul_and_fc = True  # Otherwise it would undo the smoothing.
        content = converter.convert()
    with open(os.path.join(folder, quantized.FILE), "wb") as stream:
        stream.write(content)
    if head := description.settings.head:  # The head's further parts, such as a CRF, are for the decoder.
        variables = weights.by_name(runtime.model).items()
        if kept := {name: variable.numpy() for name, variable in variables if name.startswith(tuple(head.scopes)[1:])}:
            pytorch_format.write_safetensors(os.path.join(folder, head.head_file), kept)

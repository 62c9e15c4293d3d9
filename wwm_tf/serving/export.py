"""Writes a model's serving forms into a new folder, all or nothing."""

import os
import shutil

from wwm_tf.checkpoints.opening import StoredModel
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.serving import quantized, saved_model
from wwm_tf.serving.keras_runtime import KerasRuntime

SAVED_MODEL = "saved_model"


def write(stored: StoredModel, folder: str, only: str | None) -> list[str]:
    """Returns what to tell the user."""
    if files.is_remote(folder) or (files.exists(folder) and (not files.is_folder(folder) or files.names_in(folder))):
        raise UserError(f"{folder}: is in use, or not local. Name a new folder.")
    description = stored.description
    if description.settings.pooling and not description.settings.head:
        description.settings.pooling.check_supported(description.name)
    forms, remarks = [only] if only else [SAVED_MODEL, quantized.FOLDER], []
    if quantized.FOLDER in forms and (obstacle := quantized.obstacle(description)):
        if only:
            raise UserError(obstacle)
        forms.remove(quantized.FOLDER)
        remarks.append(obstacle)
    with staging.folder_for(folder) as staged:
        for form in forms:
            os.mkdir(inner := os.path.join(staged, form))
            # LiteRT wants each tensor's shape to follow from the inputs' shapes, so there padding is computed.
            execution = PLAIN if form == SAVED_MODEL else Execution(static_shapes=True)
            services = KerasRuntime(description, stored.tensors, execution, None).services
            (saved_model.write if form == SAVED_MODEL else quantized.write)(inner, services)
            services.description.write(inner)
            remarks.append(f"Wrote {os.path.join(folder, form)}, which can {' and '.join(services.names)}.")
        files.make_folder(folder)
        for form in forms:
            shutil.move(os.path.join(staged, form), os.path.join(folder, form))
    return remarks

"""Writes a model in any of the formats, for the commands that convert and export, and for `Model.save`."""

from collections.abc import Mapping

import numpy as np

from wwm_tf import startup
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.checkpoints.options import ModelFiles


def save(description: Description, tensors: Mapping[str, np.ndarray], folder: str, format: str | None) -> str:
    """Returns what to tell the user. Without a `format`, it writes both of the exports for serving."""
    startup.import_tensorflow()
    from wwm_tf.checkpoints import conversion
    from wwm_tf.serving import export, transformers_check

    if format == "pytorch":
        return f"Wrote {folder}. {transformers_check.convert_and_check(description, tensors, folder)}"
    if format == "tensorflow":
        conversion.to_tensorflow(description, tensors, folder)
        return f"Wrote {folder}. {conversion.READ_BACK}"
    with startup.muted():
        return "\n".join(export.write(description, tensors, folder, format))


def save_stored(model: str, named: ModelFiles, folder: str, format: str | None) -> str:
    stored = open_model(model, named)
    return save(stored.description, stored.tensors, folder, format)

"""Writes a model for serving: as a SavedModel, and quantised for LiteRT."""

import dataclasses

from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.options import REQUIRED, option

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ModelFiles):
    model: str = option(REQUIRED, MODEL_HELP, positional=True)
    output_dir: str = option(
        REQUIRED, "A new or empty local folder. Each format goes into a subfolder.", positional=True
    )
    format: str | None = option(None, "Write only this format.", choices=["saved_model", "quantized"])


def run(options: Options) -> None:
    from wwm_tf.serving import saving

    print(saving.save_stored(options.model, options, options.output_dir, options.format))

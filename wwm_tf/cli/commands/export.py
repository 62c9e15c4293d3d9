"""Writes a model for serving: as a SavedModel and quantised for LiteRT, or as ONNX."""

import dataclasses

from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.options import REQUIRED, option
from wwm_tf.serving.options import EXPORTS

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ModelFiles):
    model: str = option(REQUIRED, MODEL_HELP, positional=True)
    output_dir: str = option(
        REQUIRED, "A new or empty local folder. Each format goes into a subfolder.", positional=True
    )
    format: str | None = option(
        None, "The one format to write. By default, the first two are written.", choices=EXPORTS
    )


def run(options: Options) -> None:
    from wwm_tf.serving import saving

    print(saving.save_stored(options.model, options, options.output_dir, options.format))

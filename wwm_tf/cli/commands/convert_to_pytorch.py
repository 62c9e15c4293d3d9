"""Writes a model as a folder that PyTorch and transformers load."""

import dataclasses

from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.options import REQUIRED, option

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ModelFiles):
    tf_checkpoint_path: str = option(REQUIRED, MODEL_HELP, positional=True)
    pytorch_dump_path: str = option(REQUIRED, "The folder to write.", positional=True)


def run(options: Options) -> None:
    from wwm_tf.serving import saving

    print(saving.save_stored(options.tf_checkpoint_path, options, options.pytorch_dump_path, "pytorch"))

"""Writes a model as a folder that PyTorch and transformers load."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, flag
from wwm_tf.cli.shared_flags import MODEL_HELP, DescriptionFlags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(DescriptionFlags):
    tf_checkpoint_path: str = flag(REQUIRED, MODEL_HELP, positional=True)
    pytorch_dump_path: str = flag(REQUIRED, "The folder to write.", positional=True)


def run(flags: Flags) -> None:
    model = flags.open(flags.tf_checkpoint_path)
    startup.import_tensorflow()
    from wwm_tf.serving import transformers_check

    checked = transformers_check.convert_and_check(model, flags.pytorch_dump_path)
    print(f"Wrote {flags.pytorch_dump_path}. {checked}")

"""Writes a model in the layout of Google's released checkpoints."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, flag
from wwm_tf.cli.shared_flags import MODEL_HELP, DescriptionFlags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(DescriptionFlags):
    pytorch_checkpoint_path: str = flag(REQUIRED, MODEL_HELP, positional=True)
    tf_dump_path: str = flag(REQUIRED, "The folder to write.", positional=True)


def run(flags: Flags) -> None:
    model = flags.open(flags.pytorch_checkpoint_path)
    startup.import_tensorflow()
    from wwm_tf.checkpoints import conversion

    conversion.to_tensorflow(model, flags.tf_dump_path)
    print(f"Wrote {flags.tf_dump_path}. {conversion.READ_BACK}")

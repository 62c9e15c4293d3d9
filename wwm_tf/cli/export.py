"""Writes a model for serving: as a SavedModel, and quantised for LiteRT."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, flag
from wwm_tf.cli.shared_flags import MODEL_HELP, DescriptionFlags


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(DescriptionFlags):
    model: str = flag(REQUIRED, MODEL_HELP, positional=True)
    output_dir: str = flag(REQUIRED, "A new or empty local folder. Each form gets its own inside.", positional=True)
    format: str | None = flag(None, "Write only this form.", choices=["saved_model", "quantized"])


def run(flags: Flags) -> None:
    stored = flags.open(flags.model)
    startup.import_tensorflow()
    from wwm_tf.serving import export

    with startup.muted():
        written = export.write(stored, flags.output_dir, flags.format)
    print("\n".join(written))

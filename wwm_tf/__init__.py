"""Chinese BERT with whole-word masking, in TensorFlow."""

import os
from typing import TYPE_CHECKING

from wwm_tf import heavy_imports
from wwm_tf.errors import UserError
from wwm_tf.results import Answer, Candidate, Classification, NamedEntity

if TYPE_CHECKING:
    from wwm_tf.serving.model import Model

__version__ = "0.3.0"
__all__ = ["Answer", "Candidate", "Classification", "NamedEntity", "UserError", "load"]

_Path = str | os.PathLike[str]


def load(
    model: _Path,
    *,
    max_seq_length: int | None = None,
    precision: str = "float32",
    bert_config_file: _Path | None = None,
    vocab_file: _Path | None = None,
    extension_config_file: _Path | None = None,
) -> "Model":
    """Opens whatever --init_checkpoint takes, or a quantised export. The keywords are the flags of the same names."""
    with heavy_imports.importing_tensorflow():
        from wwm_tf.serving.model import Model

    described_by = [path and os.path.expanduser(path) for path in (bert_config_file, vocab_file, extension_config_file)]
    return Model.load(os.path.expanduser(model), described_by, max_seq_length, precision)

"""Chinese BERT with whole-word masking, in TensorFlow."""

import os
from typing import TYPE_CHECKING

from wwm_tf import arguments, heavy_imports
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
    """Loads a model for prediction.

    Args:
        model: Whatever --init_checkpoint takes, or a quantised export.
        max_seq_length: The most tokens in a row. By default, the length that the model was trained with.
        precision: "float32", "bfloat16" or "float16".
        bert_config_file, vocab_file, extension_config_file: Files that replace the model's own.

    Example:
        wwm_tf.load("google-bert/bert-base-chinese").fill_mask("北[MASK]是首都。")
    """
    from wwm_tf.checkpoints.opening import DescriptionFiles
    from wwm_tf.modeling.execution import PRECISIONS

    path = arguments.path("model", model)
    named = {
        "bert_config_file": bert_config_file,
        "vocab_file": vocab_file,
        "extension_config_file": extension_config_file,
    }
    described_by = DescriptionFiles(
        **{name: arguments.path(name, file) for name, file in named.items() if file is not None}
    )
    if max_seq_length is not None:
        max_seq_length = arguments.whole_number("max_seq_length", max_seq_length, least=5)
    arguments.choice("precision", precision, PRECISIONS)
    with heavy_imports.importing_tensorflow():
        from wwm_tf.serving.model import Model

    return Model.load(path, described_by, max_seq_length, precision)

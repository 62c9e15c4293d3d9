"""The options that say which model to open, and how it reads text."""

import dataclasses

from wwm_tf.options import option, uncompared_option
from wwm_tf.readers.options import WordListOptions

MODEL_HELP = (
    "A model's folder, a TF1 checkpoint (its prefix, one of its files, or the released zip), a PyTorch or "
    "safetensors file, or a name on the Hugging Face hub."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelFiles:
    """Files that replace those beside a model's weights."""

    bert_config_file: str | None = uncompared_option(None, "A config to use instead of the one in the model's folder.")
    vocab_file: str | None = uncompared_option(None, "A vocabulary to use instead of the one in the model's folder.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CaseOptions:
    do_lower_case: bool | None = option(
        None,
        "Whether to lower-case text and strip accents. By default, the model's own setting is used, but a model that "
        "is not fine-tuned is lower-cased if its vocabulary has no capital letters.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextOptions(CaseOptions, WordListOptions):
    """How a model turns text into tokens. Variants add their own options to this class."""

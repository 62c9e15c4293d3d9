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

    bert_config_file: str | None = uncompared_option(
        None, "The model's config, if it is not the one beside the weights."
    )
    vocab_file: str | None = uncompared_option(None, "The model's vocabulary, if it is not the one beside the weights.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CaseOptions:
    do_lower_case: bool | None = option(
        None,
        "Lower-case text and strip accents. By default, as the model says. A model that is not fine-tuned is "
        "lower-cased if its vocabulary has no capitals.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextOptions(CaseOptions, WordListOptions):
    """How a model turns text into tokens. Variants add their own options to this class."""

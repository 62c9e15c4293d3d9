"""exBERT's recipe, and the options that it adds."""

import dataclasses

from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.errors import FlagError
from wwm_tf.options import Need, option, uncompared_option
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.recipes import Phase, PretrainingRecipe
from wwm_tf.training.options import TRAINING

RECIPES = {
    "exbert": PretrainingRecipe(
        {1: Phase(None, 256)}, "adamw", next_sentence=True, dynamic_masking=True, whole_word_prob=0.0
    )
}
# The paper's extension modules: the width of attention, the width of the feed-forward layer, and the heads.
EXTENSIONS = {
    "s1": (120, 512, 12),
    "s2": (180, 720, 12),
    "s3": (252, 1024, 12),
    "s4": (504, 2048, 12),
    "s5": (768, 3072, 12),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtensionFile(ModelFiles):
    extension_config_file: str | None = uncompared_option(
        None, "exBERT's second config, with the sizes of its extension."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtensionOptions(PretrainingOptions):
    extension_size: str | None = uncompared_option(
        None,
        "For a new exBERT: the size of its extension module. By default s3.",
        choices=EXTENSIONS,
        needs=Need("--recipe=exbert", lambda options: options.recipe in RECIPES),
    )
    train_extension_only: bool | None = option(
        None, "Keep exBERT's base model frozen, which is the default.", needs=TRAINING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.extension_size and getattr(self, "extension_config_file", None):
            raise FlagError("Pass either --extension_size or --extension_config_file.")

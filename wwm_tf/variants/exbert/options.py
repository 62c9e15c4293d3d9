"""exBERT's recipe, and the options that it adds."""

import dataclasses

from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.errors import FlagError
from wwm_tf.options import Need, option, uncompared_option
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.recipes import Phase, PretrainingRecipe
from wwm_tf.training.options import TRAINING

_PHASES = {1: Phase(None, 256)}
RECIPES = {"exbert": PretrainingRecipe(_PHASES, "adamw", next_sentence=True, dynamic_masking=True, whole_word_prob=0.0)}
# The paper's extension modules, as the widths of the attention and of the feed-forward layer. All have 12 heads.
EXTENSIONS = {"s1": (120, 512), "s2": (180, 720), "s3": (252, 1024), "s4": (504, 2048), "s5": (768, 3072)}
EXTENSION_HEADS = 12
_RECIPE = Need("--recipe=exbert", lambda options: options.recipe in RECIPES)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtensionFile(ModelFiles):
    extension_config_file: str | None = uncompared_option(None, "exBERT's second config, with its extension's sizes.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExtensionOptions(PretrainingOptions):
    extension_size: str | None = uncompared_option(
        None, "The size of a new exBERT's extension module. By default s3.", choices=EXTENSIONS, needs=_RECIPE
    )
    train_extension_only: bool | None = option(None, "Freeze exBERT's base model. This is the default.", needs=TRAINING)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.extension_size and getattr(self, "extension_config_file", None):
            raise FlagError("Pass either --extension_size or --extension_config_file.")

"""MacBERT's recipe, and what it needs of the other options."""

import dataclasses

from wwm_tf.errors import FlagError
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.create.similar_word_options import SimilarWordOptions
from wwm_tf.pretraining.recipes import Phase, PretrainingRecipe

# MacBERT's pre-training code was not published, so the batch size and the learning rate are ours.
RECIPES = {"macbert": PretrainingRecipe({2: Phase(None, 256)}, "adamw", next_sentence=True, learning_rate=5e-5)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorrectionOptions(CreationOptions, SimilarWordOptions):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recipe not in RECIPES:
            return
        if self.dynamic_masking:
            raise FlagError("--recipe=macbert has no --dynamic_masking. For more masks, raise --dupe_factor.")
        if not self.do_whole_word_mask or self.or_default("whole_word_prob") < 1:
            raise FlagError(
                "--recipe=macbert replaces whole words. Leave out --do_whole_word_mask and --whole_word_prob."
            )
        if self.confusions == "none":
            raise FlagError("--recipe=macbert needs similar words. Leave out --confusions=none.")

    @property
    def replaces_words(self) -> bool:
        return super().replaces_words or self.recipe in RECIPES

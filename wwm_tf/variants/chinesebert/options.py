"""ChineseBERT's recipe, and the option that it adds."""

import dataclasses

from wwm_tf.options import Need, option
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.recipes import Phase, PretrainingRecipe

RECIPES = {
    "chinesebert": PretrainingRecipe(
        {2: Phase(500_000, 3200)},
        "adamw",
        next_sentence=False,
        new_model={},
        warmup_share=0.04,
        dynamic_masking=True,
        whole_word_prob=0.9,
        short_seq_prob=0.0,
        single_sentence_prob=0.1,
    )
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class GlyphOptions(PretrainingOptions):
    glyph_files: str | None = option(
        None,
        "Three fonts or .npy files for a new ChineseBERT, separated by commas.",
        needs=Need("--recipe=chinesebert", lambda options: options.recipe in RECIPES),
    )

"""MarkBERT's recipes, and the options that it adds."""

import dataclasses

from wwm_tf.checkpoints.options import TextOptions
from wwm_tf.options import Need, uncompared_option
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.create.similar_word_options import SimilarWordOptions
from wwm_tf.pretraining.options import share_option
from wwm_tf.pretraining.recipes import Phase, PretrainingRecipe

# MarkBERT's pre-training code was not published, so the batch size and the learning rate are ours.
_RECIPE = PretrainingRecipe({2: Phase(None, 256)}, "adamw", False, learning_rate=5e-5, whole_word_prob=0.5)
MARKERS_OF_RECIPES = {"markbert": "plain", "markbert_pos": "pos"}
RECIPES = dict.fromkeys(MARKERS_OF_RECIPES, _RECIPE)
_MARKERS = Need("markers, such as --markers=plain or --recipe=markbert", lambda options: options.has_markers)
_CONFUSIONS = Need("--confusions=sound, synonyms or both", lambda options: options.confusions != "none")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarkerOptions(TextOptions):
    markers: str | None = uncompared_option(
        None,
        "The marker that MarkBERT puts after each word. pos gives the part of speech. The recipe or model may set it.",
        choices=["none", "plain", "pos"],
    )
    marked_words_file: str | None = uncompared_option(None, "A list of words. Only these get a marker.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarkedRecordOptions(CreationOptions, SimilarWordOptions):
    unmarked_prob: float | None = share_option(
        None, "The share of examples that get no markers. By default 0.3.", needs=_MARKERS
    )
    replaced_word_prob: float = share_option(
        0.3, "The share of replaceable words that are replaced.", needs=[_MARKERS, _CONFUSIONS]
    )

    @property
    def has_markers(self) -> bool:
        return (getattr(self, "markers", None) or MARKERS_OF_RECIPES.get(self.recipe or "", "none")) != "none"

    @property
    def replaces_words(self) -> bool:
        return super().replaces_words or self.has_markers

    @property
    def finds_words(self) -> bool:
        return super().finds_words or self.has_markers

"""MacBERT changes only the records. A trained model is a plain BERT, so its folder records nothing about it."""

import dataclasses

from wwm_tf.modeling.variant import Variant
from wwm_tf.variants.macbert.options import RECIPES, CorrectionOptions


@dataclasses.dataclass(frozen=True)
class MacBert(Variant):
    name = "MacBERT"
    options = (CorrectionOptions,)
    recipes = RECIPES


VARIANT = MacBert

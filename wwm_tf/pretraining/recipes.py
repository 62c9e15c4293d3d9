"""Recipes: the settings of data creation and training for each of the papers' models."""

import dataclasses
from collections.abc import Mapping

from wwm_tf import catalog

PHASE_LENGTHS = {1: 128, 2: 512}
CHINESE_BERT = "google-bert/bert-base-chinese"
DUPE_FACTOR = 5  # The authors gave this, the learning rate and the warm-up only for BERT-wwm. Others reuse them.
WARMUP_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Phase:
    steps: int | None  # None stands for one pass over the records.
    batch_size: int


@dataclasses.dataclass(frozen=True)
class PretrainingRecipe:
    phases: Mapping[int, Phase]
    optimizer: str
    next_sentence: bool
    # The sizes of a model that starts from random weights. Otherwise it starts from Google's Chinese BERT.
    new_model: Mapping[str, int] | None = None
    learning_rate: float = 1e-4
    warmup_share: float = WARMUP_SHARE
    dynamic_masking: bool = False
    whole_word_prob: float = 1.0
    short_seq_prob: float = 0.1
    single_sentence_prob: float = 0.0

    @property
    def first_phase(self) -> int:
        return min(self.phases)

    def phase(self, number: int | None) -> Phase:
        """Returns this phase. If the paper did not have it, returns the phase that the paper had."""
        return self.phases.get(number or self.first_phase, self.phases[self.first_phase])


_LARGE = {"num_hidden_layers": 24, "hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
RECIPES = {
    "bert_wwm": PretrainingRecipe({1: Phase(100_000, 2560), 2: Phase(100_000, 384)}, "lamb_wwm", True),
    "bert_wwm_ext": PretrainingRecipe({1: Phase(1_000_000, 2560), 2: Phase(400_000, 384)}, "lamb_wwm", True),
    "roberta_wwm_ext": PretrainingRecipe({2: Phase(1_000_000, 384)}, "adamw", False),
    "roberta_wwm_ext_large": PretrainingRecipe({2: Phase(2_000_000, 512)}, "adamw", False, _LARGE),
}


def by_name() -> dict[str, PretrainingRecipe]:
    """Returns these recipes and those of the variants."""
    return RECIPES | {name: recipe for variant in catalog.variants() for name, recipe in variant.recipes.items()}

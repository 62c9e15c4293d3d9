"""The four models of the BERT-wwm paper, as settings of data creation and training. Needs no TensorFlow."""

import dataclasses
from collections.abc import Mapping

PHASE_LENGTHS = {1: 128, 2: 512}
CHINESE_BERT = "google-bert/bert-base-chinese"
# The authors gave these two for BERT-wwm alone. The other recipes take them over.
LEARNING_RATE, DUPE_FACTOR = 1e-4, 5


@dataclasses.dataclass(frozen=True)
class Phase:
    steps: int
    batch_size: int


@dataclasses.dataclass(frozen=True)
class PretrainingRecipe:
    phases: Mapping[int, Phase]
    optimizer: str
    next_sentence: bool
    # The sizes of a model that starts from random weights. Otherwise it starts from Google's Chinese BERT.
    new_model: Mapping[str, int] | None = None

    @property
    def first_phase(self) -> int:
        return min(self.phases)

    def phase(self, number: int | None) -> Phase:
        """The RoBERTas had no short phase. If one is asked for, it has the steps and the batch of the long one."""
        return self.phases.get(number or self.first_phase, self.phases[2])


_LARGE = {"num_hidden_layers": 24, "hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}

RECIPES = {
    "bert_wwm": PretrainingRecipe({1: Phase(100_000, 2560), 2: Phase(100_000, 384)}, "lamb_wwm", True),
    "bert_wwm_ext": PretrainingRecipe({1: Phase(1_000_000, 2560), 2: Phase(400_000, 384)}, "lamb_wwm", True),
    "roberta_wwm_ext": PretrainingRecipe({2: Phase(1_000_000, 384)}, "adamw", False),
    "roberta_wwm_ext_large": PretrainingRecipe({2: Phase(2_000_000, 512)}, "adamw", False, _LARGE),
}

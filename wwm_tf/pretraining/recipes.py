"""The papers' models, as settings of data creation and training. Needs no TensorFlow."""

import dataclasses
from collections.abc import Mapping

PHASE_LENGTHS = {1: 128, 2: 512}
CHINESE_BERT = "google-bert/bert-base-chinese"
DUPE_FACTOR = 5  # The authors gave it for BERT-wwm alone, like the rate and the warm-up. Other recipes take it over.
WARMUP_SHARE = 0.1

EXTENSION_FIELDS = ("extension_hidden_size", "extension_intermediate_size", "extension_attention_heads")
EXTENSIONS = {
    "s1": (120, 512, 12),
    "s2": (180, 720, 12),
    "s3": (252, 1024, 12),
    "s4": (504, 2048, 12),
    "s5": (768, 3072, 12),
}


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
    markers: str | None = None
    reads_pinyin: bool = False
    extends: bool = False

    @property
    def first_phase(self) -> int:
        return min(self.phases)

    def phase(self, number: int | None) -> Phase:
        """A phase that the paper did not have takes the steps and the batch of the one that it had."""
        return self.phases.get(number or self.first_phase, self.phases[self.first_phase])


_LARGE = {"num_hidden_layers": 24, "hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
# MarkBERT's pre-training code was not published, so the batch and the rate are ours.
_MARKBERT = PretrainingRecipe({2: Phase(None, 256)}, "adamw", False, learning_rate=5e-5, whole_word_prob=0.5)

RECIPES = {
    "bert_wwm": PretrainingRecipe({1: Phase(100_000, 2560), 2: Phase(100_000, 384)}, "lamb_wwm", True),
    "bert_wwm_ext": PretrainingRecipe({1: Phase(1_000_000, 2560), 2: Phase(400_000, 384)}, "lamb_wwm", True),
    "roberta_wwm_ext": PretrainingRecipe({2: Phase(1_000_000, 384)}, "adamw", False),
    "roberta_wwm_ext_large": PretrainingRecipe({2: Phase(2_000_000, 512)}, "adamw", False, _LARGE),
    "markbert": dataclasses.replace(_MARKBERT, markers="plain"),
    "markbert_pos": dataclasses.replace(_MARKBERT, markers="pos"),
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
        reads_pinyin=True,
    ),
    "exbert": PretrainingRecipe(
        {1: Phase(None, 256)}, "adamw", next_sentence=True, dynamic_masking=True, whole_word_prob=0.0, extends=True
    ),
}

"""The options of sentence embeddings, and the data sets that --task_name knows."""

import dataclasses

from wwm_tf.errors import FlagError
from wwm_tf.options import uncompared_option
from wwm_tf.tasks.embedding.columns import PairColumns
from wwm_tf.tasks.embedding.head import USUAL_TEMPERATURE
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions, training_option
from wwm_tf.tasks.recipe import Recipe, stable_recipe

OWN_DATA = stable_recipe(64, 3, 2e-5)
PRESETS = {"stsb": stable_recipe(64, 4, 2e-5)}
OWN_POOLING = "auto"


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(FineTuningOptions, PairColumns):
    task_name: str | None = uncompared_option(None, "A known data set, whose defaults are then used.", choices=PRESETS)
    pooling: str = training_option(
        OWN_POOLING,
        f"How token vectors become one. {OWN_POOLING} keeps an embedding model's own pooling, and else takes the mean.",
        choices=[OWN_POOLING, "mean", "cls", "max"],
    )
    temperature: float = training_option(USUAL_TEMPERATURE, "The loss divides cosines by this.", least=0.001, most=10)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train_batch_size == 1:
            raise FlagError("--train_batch_size must be at least 2, because the loss compares a batch's examples.")

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

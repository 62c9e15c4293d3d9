"""The options of multiple choice, and the data sets that --task_name knows."""

import dataclasses

from wwm_tf.options import uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.recipe import Recipe, stable_recipe

ANSWER_FORMATS = ("text", "letter", "index", "number")
OWN_DATA = stable_recipe(128, 3, 2e-5, 16)
PRESETS = {"c3": stable_recipe(512, 8, 2e-5, 24), "chid": stable_recipe(64, 3, 2e-5, 24)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnswerOptions:
    answer_format: str | None = uncompared_option(
        None,
        "How a file gives the right choice: by its text, its letter, its index from 0 or its number from 1. "
        "By default, it is the one that fits all the rows.",
        choices=ANSWER_FORMATS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultipleChoiceOptions(FineTuningOptions, AnswerOptions):
    task_name: str | None = uncompared_option(None, "A known data set, whose defaults are then used.", choices=PRESETS)

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

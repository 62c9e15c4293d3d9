"""The options of classification."""

import dataclasses

from wwm_tf.errors import FlagError
from wwm_tf.options import uncompared_option
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.tasks.classification.labels import ALL
from wwm_tf.tasks.classification.presets import OWN_DATA, PRESETS, Preset
from wwm_tf.tasks.fine_tuning.options import PREDICTION, FineTuningOptions
from wwm_tf.tasks.recipe import Recipe


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassificationOptions(FineTuningOptions, ColumnOptions):
    prediction_files = ("predictions.jsonl", "test_results.tsv")

    task_name: str | None = uncompared_option(None, "A known data set, whose defaults are then used.", choices=PRESETS)
    predict_header: bool | None = uncompared_option(None, "Overrides --header for --predict_file.", needs=PREDICTION)
    labels: str | None = uncompared_option(
        None,
        "All the labels in order, separated by commas. By default, they come from the training file. "
        f"Pass {ALL} to confirm that values which look like scores or lists are classes.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.header and self.predict_header is None and "predict" in self.actions and len(self.actions) > 1:
            raise FlagError("Does --predict_file have a header too? Pass --predict_header or --nopredict_header.")
        if len(set(self.named_labels) - {""}) < len(self.named_labels):
            raise FlagError("--labels names a label twice, or an empty one.")

    @property
    def named_labels(self) -> tuple[str, ...]:
        return () if self.labels in (None, ALL) else tuple(map(str.strip, str(self.labels).split(",")))

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.task_name or "", OWN_DATA)

    @property
    def preset_recipe(self) -> Recipe:
        return self.preset.recipe

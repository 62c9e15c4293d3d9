"""Trains, evaluates or runs a classifier of texts or pairs."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli import fine_tuning
from wwm_tf.cli.flags import FlagError, subset
from wwm_tf.cli.shared_flags import TableFlags, uncompared_flag
from wwm_tf.readers.columns import ColumnFlags
from wwm_tf.tasks.classification.labels import ALL
from wwm_tf.tasks.classification.presets import OWN_DATA, PRESETS

if TYPE_CHECKING:
    from wwm_tf.tasks.classification.data_set import ClassificationData


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    task_name: str | None = uncompared_flag(
        None, "A known data set, with its recipe. Leave it out for your own.", choices=PRESETS
    )
    predict_header: bool | None = uncompared_flag(
        None, "As --header, for the file to predict alone.", needs=fine_tuning.PREDICTION
    )
    labels: str | None = uncompared_flag(
        None,
        "All the labels in order, separated by commas. By default, the training file's. "
        f"Pass {ALL} to confirm that values which look like scores or lists are classes.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(fine_tuning.FineTuningFlags, TableFlags, _OwnFlags):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.header and self.predict_header is None and "predict" in self.actions and len(self.actions) > 1:
            raise FlagError("Has the file to predict a header too? Pass --predict_header or --nopredict_header.")


def run(flags: Flags) -> None:
    preset = PRESETS[flags.task_name] if flags.task_name else OWN_DATA
    accepts_any = flags.labels == ALL
    labels = tuple(label.strip() for label in flags.labels.split(",")) if flags.labels and not accepts_any else ()
    if len(set(labels) - {""}) < len(labels):
        raise FlagError("--labels names a label twice, or an empty one.")

    def make_data() -> "ClassificationData":
        from wwm_tf.tasks.classification.data_set import ClassificationData

        return ClassificationData(preset, subset(ColumnFlags, flags), flags.predict_header, labels, accepts_any)

    fine_tuning.run(flags, preset.recipe, make_data)

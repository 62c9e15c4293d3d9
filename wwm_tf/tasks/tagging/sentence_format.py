"""The options that say how a file gives its sentences and entities."""

import dataclasses
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.options import Need, uncompared_option
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.tasks.fine_tuning.options import PREDICTION, FineTuningOptions

OFFSET_UNITS = ("characters", "utf16")
_PREDICTION = Need(
    PREDICTION.what, lambda options: isinstance(options, FineTuningOptions) and PREDICTION.is_met(options)
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceFormat(ColumnOptions):
    tag_names: str | None = uncompared_option(
        None, "The tags that the numbers 0, 1, 2 stand for, such as O,B-LOC,I-LOC."
    )
    offset_unit: str | None = uncompared_option(
        None, "What an entity's offsets count, where its own text does not show it.", choices=OFFSET_UNITS
    )
    inclusive_ends: bool | None = uncompared_option(
        None, "Whether an entity's end is its last character, where its own text does not show it."
    )

    predict_layout: str | None = uncompared_option(
        None,
        "With lines, each line of the file to predict is a sentence. With columns, each line is a token.",
        choices=["lines", "columns"],
        needs=_PREDICTION,
    )

    @property
    def numbered_tags(self) -> dict[str, str]:
        names = self.tag_names.split(",") if self.tag_names else []
        return {str(number): name.strip("[]'\" ") for number, name in enumerate(names)}  # A pasted list will do.

    def column(self, origin: str, role: str, names: Sequence[str], is_needed: bool = True) -> str | None:
        """Returns the name of the column that a flag chooses for "text" or "label", if one does."""
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if (wanted := self.given.get(role)) and wanted not in choices and is_needed:
            raise UserError(f"{origin}: has no column {wanted}. Pass --{role}_column with one of {', '.join(names)}.")
        return choices.get(wanted or "")

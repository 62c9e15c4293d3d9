"""The options that say how a file gives its sentences and entities."""

import dataclasses
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.options import uncompared_option
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.tasks.fine_tuning.options import PREDICTION

OFFSET_UNITS, _LAYOUTS = ("characters", "utf16"), ("lines", "columns")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TagOptions(ColumnOptions):
    tag_names: str | None = uncompared_option(None, "The tags that the numbers 0, 1, 2 mean, such as O,B-LOC,I-LOC.")
    offset_unit: str | None = uncompared_option(
        None, "What an entity's offsets count, if the entity's own text does not show it.", choices=OFFSET_UNITS
    )
    inclusive_ends: bool | None = uncompared_option(
        None, "Whether an entity's end is its last character, if the entity's own text does not show it."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceFormat(TagOptions):
    predict_layout: str | None = uncompared_option(
        None, "Whether a line to predict is a sentence or one token.", choices=_LAYOUTS, needs=PREDICTION
    )

    @property
    def numbered_tags(self) -> dict[str, str]:
        names = self.tag_names.split(",") if self.tag_names else []
        return {str(number): name.strip("[]'\" ") for number, name in enumerate(names)}  # It may be a pasted list.

    def column(self, origin: str, role: str, names: Sequence[str], is_needed: bool = True) -> str | None:
        """Returns the name of the column that a flag chooses for "text" or "label", if one does."""
        choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if (wanted := self.given.get(role)) and wanted not in choices and is_needed:
            raise UserError(f"{origin}: has no column {wanted}. Pass --{role}_column with one of {', '.join(names)}.")
        return choices.get(wanted or "")

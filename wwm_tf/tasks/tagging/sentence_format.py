"""What a file of sentences may not say about itself."""

import dataclasses
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnFlags

OFFSET_UNITS = ("characters", "utf16")
PREDICT_LAYOUTS = ("lines", "columns")


@dataclasses.dataclass(frozen=True)
class SentenceFormat(ColumnFlags):
    """Each field is the flag of the same name."""

    tag_names: str | None = None
    offset_unit: str | None = None
    inclusive_ends: bool | None = None
    predict_layout: str | None = None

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

"""Reads texts or pairs, with or without labels, from TSV, CSV or JSON lines."""

import collections
import dataclasses
import json
from collections.abc import Sequence

from wwm_tf.data import tables
from wwm_tf.data.columns import ColumnFlags, Expected, find_columns, plain_name
from wwm_tf.data.data_file import DataFile, is_json
from wwm_tf.data.tables import Row
from wwm_tf.errors import UserError

_ASK_ABOUT_HEADER = "Pass --header if it is a header, or --noheader if it is data."


@dataclasses.dataclass(frozen=True, slots=True)
class LabelledText:
    text: str
    text_b: str | None = None
    label: str | None = None
    place: str = dataclasses.field(default="", compare=False)


def read_texts(file: DataFile, flags: ColumnFlags, expected: Expected, language: str = "") -> list[LabelledText]:
    """Where a column is named "language", only the rows in `language` are read, if that is given."""
    header, rows = _read_table(file, flags, expected)
    if language and "language" in (names := [plain_name(cell) for cell in header or ()]):
        rows = [row for row in rows if row.cells[names.index("language")] == language]
    if not rows:
        raise UserError(f"{file}: has a header, but no rows to use.")
    columns = find_columns(file.path, header, rows, flags, expected)
    if expected.takes_pairs not in (None, "text_b" in columns):
        wanted, present = ("pairs", "single texts") if expected.takes_pairs else ("single texts", "two texts a row")
        raise UserError(f"{file}: holds {present}, but the model takes {wanted}. Check the separator and the columns.")
    text, text_b, label = (columns.get(role) for role in ("text", "text_b", "label"))
    examples = [
        LabelledText(
            row.cells[text or 0],
            None if text_b is None else row.cells[text_b],
            None if label is None else row.cells[label] or None,
            row.place,
        )
        for row in rows
    ]
    if expected.needs_labels and (unlabelled := next((item for item in examples if item.label is None), None)):
        raise UserError(f"{unlabelled.place}: has no label.")
    if header is None and flags.header is None:
        _refuse_doubtful_header(examples, flags, expected)
    return examples


def _read_table(file: DataFile, flags: ColumnFlags, expected: Expected) -> tuple[list[str] | None, list[Row]]:
    lines = file.lines()
    if is_json(lines):
        objects = list(file.json_objects(lines))
        keys = list(dict.fromkeys(key for _, entries in objects for key in entries))
        keys = [key for key in keys if not any(isinstance(entries.get(key), list | dict) for _, entries in objects)]
        if not keys:
            raise UserError(f"{file}: its objects hold no text. Each needs a text and, for training, one label.")
        return keys, [Row(place, [_cell(entries.get(key)) for key in keys]) for place, entries in objects]
    may_be_one_column = not (expected.needs_labels or expected.takes_pairs)
    rows = tables.read_rows(file, lines, flags.is_header, may_be_one_column)
    return (rows[0].cells, rows[1:]) if flags.header or flags.is_header(rows[0].cells) else (None, rows)


def _cell(value: object) -> str:
    return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)


def _refuse_doubtful_header(examples: Sequence[LabelledText], flags: ColumnFlags, expected: Expected) -> None:
    for example in examples[1:4]:
        if example.label is None and example.text_b is None and flags.is_header([example.text]):
            raise UserError(f"{example.place}: looks like a header. Remove the lines above it, or pass --noheader.")
    first, others = examples[0], collections.Counter(example.label for example in examples[1:])
    if first.label and len(others) > 1 and first.label not in others and first.label not in expected.labels:
        are_numbers = all(label and label.lstrip("-").isdecimal() for label in others)
        if min(others.values()) > 1 or (are_numbers and not first.label.lstrip("-").isdecimal()):
            raise UserError(f"{first.place}: no other row has the label {first.label!r}. {_ASK_ABOUT_HEADER}")

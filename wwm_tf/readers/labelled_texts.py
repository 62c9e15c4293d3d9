"""Reads texts or pairs, with or without labels, from TSV, CSV or JSON lines."""

import collections
import dataclasses
import json
import logging
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnFlags, Expected, find_columns, plain_name
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.readers.tables import Row

_ASK_ABOUT_HEADER = "Pass --header if it is a header, or --noheader if it is data."

_log = logging.getLogger(__name__)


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
        raise UserError(f"{file}: holds {present}, but the model takes {wanted}. Check --header and --text_column.")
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
    if empty := [example.place for example in examples if "" in (example.text, example.text_b)]:
        if len(empty) == len(examples):
            raise UserError(f"{empty[0]}: has no text, and neither has any other row. Check --text_column.")
        _log.warning(f"{len(empty):,} rows have an empty text, the first at {empty[0]}. They are used as they are.")
    return examples


def _read_table(file: DataFile, flags: ColumnFlags, expected: Expected) -> tuple[list[str] | None, list[Row]]:
    lines = file.lines()
    if is_json(lines):
        return _read_json(file, lines, flags)
    may_be_one_column = not (expected.needs_labels or expected.takes_pairs)
    rows = tables.read_rows(file, lines, flags.is_header, may_be_one_column)
    if not (flags.header or flags.is_header(rows[0].cells)):
        return None, rows
    header = rows[0].cells
    # Files that were joined end to end repeat their header. In a single column, that may be a text.
    return header, [row for row in rows[1:] if row.cells != header or len(header) == 1]


def _read_json(file: DataFile, lines: list[str], flags: ColumnFlags) -> tuple[list[str], list[Row]]:
    objects = list(file.json_objects(lines))
    nested = {key for _, entries in objects for key, value in entries.items() if isinstance(value, list | dict)}
    keys = dict.fromkeys(key for _, entries in objects for key in entries if key not in nested or flags.is_role(key))
    if not keys:
        raise UserError(f"{file}: its objects hold no text. Each needs a text and, for training, one label.")
    return list(keys), [Row(place, [_cell(place, key, entries.get(key)) for key in keys]) for place, entries in objects]


def _cell(place: str, key: str, value: object) -> str:
    if isinstance(value, list) and len(value) < 2:  # As labelling tools export one label, or none.
        value = next(iter(value), None)
    if isinstance(value, list | dict):
        raise UserError(f'{place}: "{key}" holds several values. A classifier takes one text or pair, and one label.')
    return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)


def _refuse_doubtful_header(examples: Sequence[LabelledText], flags: ColumnFlags, expected: Expected) -> None:
    first, others = examples[0], collections.Counter(example.label for example in examples[1:])
    if first.label is None and first.text_b is None:
        if flags.is_role(first.text):
            raise UserError(f"{first.place}: {first.text!r} could be a column's name. {_ASK_ABOUT_HEADER}")
        if late := next((example for example in examples[1:4] if flags.is_header([example.text])), None):
            raise UserError(f"{late.place}: looks like a header. Remove the lines above it, or pass --noheader.")
    if first.label and len(others) > 1 and first.label not in others and first.label not in expected.labels:
        are_numbers = all(label and label.lstrip("-").isdecimal() for label in others)
        is_rare_to_be_alone = 4 * sum(count == 1 for count in others.values()) < others.total()
        if is_rare_to_be_alone or (are_numbers and not first.label.lstrip("-").isdecimal()):
            raise UserError(f"{first.place}: no other row has the label {first.label!r}. {_ASK_ABOUT_HEADER}")

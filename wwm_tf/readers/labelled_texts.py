"""Reads texts or pairs, with or without labels, from a table or from plain text."""

import collections
import contextlib
import dataclasses
import json
import logging
import statistics
import sys
from collections.abc import Collection, Iterator
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import columns, delimited, layouts, tables
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.located import Located
from wwm_tf.readers.nested import parsed
from wwm_tf.readers.tables import Row, Table, as_text

_WRAPPER_KEYS = ("name", "value")  # Besides the usual names of labels, scores and ids.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(slots=True)
class LabelledText(Located):
    text: str
    text_b: str | None = None
    label: Any = None  # It is read as a str. A task may replace that by a number or by a tuple of labels.
    prefix: str = dataclasses.field(default="", compare=False)
    line: int = dataclasses.field(default=0, compare=False)
    id: Any = dataclasses.field(default=None, compare=False)
    # The labels, if they are written as a list. An empty cell counts as an empty list.
    listed_labels: tuple[str, ...] | None = dataclasses.field(default=None, compare=False)

    @property
    def is_empty(self) -> bool:
        return not self.text.strip() or (self.text_b is not None and not self.text_b.strip())


def read_texts(file: DataFile, flags: ColumnOptions, expected: Expected, language: str = "") -> list[LabelledText]:
    """Reads a whole file. If it has a column named "language", only the rows in `language` are read."""
    file.check_size()
    return file.hold(each_text(file, flags, expected, language=language))


def each_text(
    file: DataFile, flags: ColumnOptions, expected: Expected, sample_size: int = tables.SAMPLE_ROWS, language: str = ""
) -> Iterator[LabelledText]:
    """Yields the examples as they are read. A `sample_size` of 1 never waits for a pipe's later lines."""
    table = tables.read_table(file, flags, not (expected.needs_labels or expected.takes_pairs), sample_size)
    if language and "language" in table.names:
        table.rows = (row for row in table.rows if row.fields.get("language") == language)
    if table.kind == "lines":
        return _plain_texts(table, expected)
    return texts_of(*layouts.simplified(table, flags, expected), expected)


def choose_columns(table: Table, flags: ColumnOptions, expected: Expected) -> tuple[dict[str, str], str]:
    """Returns the column for each role, and a report of that choice, which is empty if the choice is obvious."""
    cells = {name: [as_text(row.fields.get(name)) for row in table.sample] for name in table.names}
    nested = [name for name in cells if any(isinstance(r.fields.get(name), list | dict) for r in table.sample)]
    flat = {name: () if name in nested else column for name, column in cells.items()}
    found = columns.find_columns(table.origin, flat, table.kind != "no_header", flags, expected)
    if not expected.reads_labels:
        found.pop("label", None)
    left_out = [name for name in cells if name not in found.values() and any(cells[name])]
    is_named = columns.named_for("question" if expected.are_questions else "text", [found["text"]])
    # Unless a preset or a trained model has settled what is read, a list may be what decides the label.
    is_open = (expected.needs_labels and expected.takes_pairs is None) or not is_named
    if (unread := [name for name in left_out if name in nested]) and is_open and not flags.text_column:
        raise UserError(
            f'{table.origin}: "{unread[0]}" holds a list or an object, and would be left out. '
            f"{columns.ask_for('text', table.names, expected)} A list is joined into one text."
        )
    if table.kind == "no_header" and flags.header is None:
        refuse_doubtful_header(table.sample[0].place, cells, found, expected)
    chosen = ", ".join(f"{role} from column {name}" for role, name in found.items())
    rest = f" These columns are left out: {', '.join(left_out[:30])}." if left_out else ""
    is_obvious = not left_out and {*found.values()} <= {*columns.SURE_NAMES}
    return found, "" if is_obvious else f"Reading {chosen}.{rest}"


def texts_of(table: Table, flags: ColumnOptions, expected: Expected) -> Iterator[LabelledText]:
    """Yields the example in each row of a table."""
    if not table.sample:
        if table.kind == "header":
            raise UserError(f"{table.origin}: has a header, but no rows. If that line is a text, pass --noheader.")
        return
    found, report = choose_columns(table, flags, expected)
    if expected.takes_pairs not in (None, "text_b" in found):
        wanted = "a question and a passage" if expected.are_questions else "two texts"
        raise UserError(
            f"{table.origin}: the model takes {wanted if expected.takes_pairs else 'one text'} in each row. "
            "Check the separators, --header and --text_column."
        )
    if report:
        _log.info("%s: %s", table.origin, report)
    seen, known = set(table.names), frozenset(expected.labels)
    for row in table.rows:
        if not seen.issuperset(fields := row.fields):
            late = [name for name in fields if name not in seen and as_text(fields[name])]
            found |= _late_columns(row, late, found, flags, expected)
            seen.update(late)
        second = _text(row, found["text_b"]) if "text_b" in found else None
        label, listed = _label(fields.get(found["label"]), known) if "label" in found else (None, None)
        own_id = value if isinstance(value := fields.get("id"), str | int | None) else as_text(value)
        yield LabelledText(_text(row, found["text"]), second, label, row.prefix, row.line, own_id, listed)


def _late_columns(
    row: Row, late: list[str], found: dict[str, str], flags: ColumnOptions, expected: Expected
) -> dict[str, str]:
    """Returns the roles of JSON fields that were not in the rows from which the columns were chosen."""
    if "text_b" not in found and not flags.text_column and (second := columns.named_for("text_b", late)):
        raise UserError(f'{row.place}: has a "{second[0]}", but the rows before it are single texts.')
    if flags.label_column:
        labels = [name for name in late if name == flags.given["label"]]
    else:
        labels = columns.named_for("score", late) * expected.are_scores + columns.named_for("label", late)
    if not (labels and expected.reads_labels) or (found.get("label") == "label" and not flags.label_column):
        return {}
    if "label" in found:
        raise UserError(f"{row.place}: both {found['label']} and {labels[0]} could be the label. Pass --label_column.")
    return {"label": labels[0]}


def _text(row: Row, name: str) -> str:
    if name not in row.fields:
        raise UserError(f'{row.place}: has no "{name}" field.')
    return value if isinstance(value := row.fields[name], str) else as_text(value)  # Spaces count in entity offsets.


def _label(written: Any, known: Collection[str]) -> tuple[str | None, tuple[str, ...] | None]:
    """Returns a field as one label, and its items if it is a list. A list in a cell is read as it would be in JSON.

    A list of one label is unwrapped, as labelling tools export it. A longer list keeps its brackets.
    """
    value, listed = [] if written == "" else _unwrapped(parsed(written)), None
    if isinstance(value, list | set) and not any(isinstance(item, list | dict) for item in value):
        listed = tuple(map(sys.intern, filter(None, map(as_text, value := list(value)))))
    is_whole = (isinstance(value, list) and len(value) > 1) or (isinstance(value, dict) and value)
    if isinstance(written, str) and (is_whole or written in known):
        value = written
    elif is_whole:
        value = json.dumps(written, ensure_ascii=False, default=str)
    return sys.intern(as_text(value)) or None, listed


def _unwrapped(value: Any) -> Any:
    """Takes the labels out of an object such as {"choices": [...]}. In {"价格": 1}, the value is not the label."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        return _unwrapped(value[0])
    if not (isinstance(value, dict) and len(value) == 1):
        return value
    ((key, inner),) = value.items()
    name, text = columns.plain_name(str(key)), as_text(inner)
    is_mark = not isinstance(inner, list | dict) and (isinstance(inner, bool) or columns.NUMBER.fullmatch(text))
    is_wrapper = name in _WRAPPER_KEYS or any(columns.named_for(role, [name]) for role in ("label", "score", "id"))
    return value if is_mark and not is_wrapper else _unwrapped(inner)


def _plain_texts(table: Table, expected: Expected) -> Iterator[LabelledText]:
    """Yields one example for each line. For a classifier, tabs may separate a label or an id from the text."""
    lines, found = [row.fields["1"] for row in table.sample], {}
    if expected.labels and (width := delimited.usual_width(lines, "\t")) > 1:
        split = [cells for line in lines if len(cells := line.split("\t")) == width]
        cells_by_name = {str(n): [*map(str.strip, cells)] for n, cells in enumerate(zip(*split, strict=True), 1)}
        with contextlib.suppress(UserError):
            found = columns.find_columns(table.origin, cells_by_name, False, ColumnOptions(), expected)
        if "text_b" in found and expected.takes_pairs is False:
            found = {}
        chosen = f"column {found['text']} has the text" if found else "each whole line is one text"
        _log.warning("%s: has tabs, and %s. To choose a column, pass --text_column.", table.origin, chosen)
    known = frozenset(expected.labels)
    for prefix, line, fields in table.rows:
        if found and len(row := fields["1"].split("\t")) == width:
            read = {role: row[int(number) - 1].strip() for role, number in found.items()}
            label, listed = _label(read.get("label"), known)
            yield LabelledText(read["text"], read.get("text_b"), label, prefix, line, None, listed)
        else:
            yield LabelledText(fields["1"], None, None, prefix, line)


def refuse_doubtful_header(place: str, cells: dict[str, list[str]], found: dict[str, str], expected: Expected) -> None:
    """Stops at a first row that has no usual names, but looks like names and differs from the rows below it."""
    if not all(columns.NAME_LIKE.fullmatch(column[0]) for column in cells.values()):
        return
    for name, (first, *others) in cells.items():
        if not (first and others) or first in others or first in expected.labels:
            continue
        is_odd = all(map(columns.NUMBER.fullmatch, others))
        if name == found.get("label"):
            counts = collections.Counter(others)
            is_odd |= len(counts) > 1 and 4 * sum(count == 1 for count in counts.values()) < len(others)
        elif "label" not in found:
            is_odd |= 2 * len(first) < statistics.median_low(map(len, others))
            is_odd |= first.isascii() and not any(map(str.isascii, others[:20]))
        if is_odd:
            raise UserError(f"{place}: {first!r} could be the name of a column. Pass --header if so, or --noheader.")

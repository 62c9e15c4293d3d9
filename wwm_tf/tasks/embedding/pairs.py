"""Reads scored pairs, matching pairs or bare texts, and finds which of these a file holds. It needs no TensorFlow."""

import collections
import dataclasses
import re
from typing import ClassVar

from wwm_tf.errors import UserError
from wwm_tf.readers import delimited, tables
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.readers.nested import parsed_texts
from wwm_tf.readers.tables import Row, Table, as_text
from wwm_tf.tasks.embedding.columns import PairColumns, find_columns, score_in

_MAX_FIELDS = 1000  # Each is looked up in every row of the sample.
_SCORED_LINE = re.compile(r"^[\d.]+[,;|].+[,;|]|[,;|\s][-+]?[\d.]{0,24}\d$")


@dataclasses.dataclass(slots=True)
class Pair(LabelledText):
    """A bare text has no `text_b`. Otherwise the texts have a `score`, are known to match, or are only compared."""

    score: float | None = None
    is_match: bool = False
    negative: str = ""  # A text that does not match.

    is_symmetric: ClassVar[bool] = True  # Swapping the texts gives the same example. See tasks/overlap.py.


def read_pairs(file: DataFile, flags: PairColumns) -> tuple[list[Pair], bool]:
    """Returns the examples, and whether the file has a column of scores."""
    file.check_size()
    table = _open(file, flags)
    if table.kind != "lines" and file.ending != ".parquet":  # Parquet's unused columns may be too large to hold.
        table = _surveyed(file, table)
    found = {"text": "1"} if table.kind == "lines" or not table.sample else find_columns(table, flags)
    has_cells = "text_b" in found and table.kind != "records"

    def pair(row: Row) -> Pair:
        text, text_b, negative = (_text(row, found, role, has_cells) for role in ("text", "text_b", "negative"))
        score = score_in(row, found["label"]) if "label" in found else None
        return Pair(text or "", text_b, None, row.prefix, row.line, score=score, negative=negative or "")

    return file.hold(map(pair, table.rows)), "label" in found


def _surveyed(file: DataFile, table: Table) -> Table:
    """Widens the sample to rows from all over the file, because a field or a label may first appear late."""
    rows = collections.deque(file.hold(table.rows))
    sample, filled, step = [], set[str](), len(rows) // tables.SAMPLE_ROWS + 1
    for number, row in enumerate(rows):
        new = [name for name in row.fields if name not in filled and as_text(row.fields[name])]
        if new or number < tables.SAMPLE_ROWS or number % step == 0:
            sample.append(row)
            filled.update(new)
            if len(filled) > _MAX_FIELDS:
                raise UserError(f"{row.place}: over the limit of {_MAX_FIELDS:,} different fields. Remove unused ones.")
    table = Table(table.origin, iter(sample), table.kind, len(sample))
    table.rows = (rows.popleft() for _ in range(len(rows)))  # Each row is freed once it is read.
    return table


def _open(file: DataFile, flags: PairColumns) -> Table:
    """Plain text has a text on each line, unless most of its lines have tabs or a score."""
    if file.ending in tables.ENDINGS:
        return tables.read_table(file, flags)
    head, lines = tables.peek(file.each_line(), tables.SAMPLE_ROWS)
    sample = [line for line in head if line.strip()]
    has_scores = sum(bool(_SCORED_LINE.search(line.strip())) for line in sample) > 0.9 * len(sample) > 1
    is_table = has_scores or delimited.usual_width(sample, "\t") > 1
    table = tables.read_table(file, flags, may_be_lines=not is_table, lines=lines)
    if has_scores and len(table.names) == 1 and not flags.text_column:
        raise UserError(
            f"{file}: its lines seem to have scores, but no columns. Separate the columns with tabs, or pass "
            "--text_column=1 if each line is one text."
        )
    return table


def _text(row: Row, found: dict[str, str], role: str, has_cells: bool) -> str | None:
    if (name := found.get(role)) is None:
        return None
    if name not in row.fields and role != "negative":
        raise UserError(f'{row.place}: has no "{name}" field.')
    value = parsed_texts(row.fields.get(name)) if has_cells else row.fields.get(name)
    if isinstance(value, list | dict) and len(value) > 1:
        raise UserError(f'{row.place}: "{name}" holds several texts. Give each of them a row of its own.')
    return as_text(value)

"""Reads scored pairs, matching pairs or bare texts, and finds which of these a file holds. It needs no TensorFlow."""

import dataclasses
import re

from wwm_tf.errors import UserError
from wwm_tf.readers import delimited, tables
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.readers.tables import Row, Table, as_text
from wwm_tf.tasks.embedding.columns import PairColumns, find_columns, score_in

_SCORED_LINE = re.compile(r"^[\d.]+[,;|].+[,;|]|[,;|\s][-+]?[\d.]{0,24}\d$")


@dataclasses.dataclass(slots=True)
class Pair(LabelledText):
    """A bare text has no `text_b`. Otherwise the texts have a `score`, are known to match, or are only compared."""

    score: float | None = None
    is_match: bool = False
    negative: str = ""  # A text that does not match.


def read_pairs(file: DataFile, flags: PairColumns) -> tuple[list[Pair], bool]:
    """Returns the examples, and whether the file has a column of scores."""
    file.check_size()
    table = _open(file, flags)
    found = {"text": "1"} if table.kind == "lines" or not table.sample else find_columns(table, flags)

    def pair(row: Row) -> Pair:
        text, text_b, negative = (_text(row, found.get(role), role) for role in ("text", "text_b", "negative"))
        if row.fields.get("text_b") and not (text_b is not None or flags.given):
            raise UserError(f'{row.place}: has a "text_b", but the rows before it are single texts.')
        score = score_in(row, found["label"]) if "label" in found else None
        return Pair(text or "", text_b, None, row.prefix, row.line, score=score, negative=negative or "")

    return file.hold(map(pair, table.rows)), "label" in found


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


def _text(row: Row, name: str | None, role: str) -> str | None:
    if name is None:
        return None
    if name not in row.fields and role != "negative":
        raise UserError(f'{row.place}: has no "{name}" field.')
    if isinstance(value := row.fields.get(name), list | dict) and len(value) > 1:
        raise UserError(f'{row.place}: "{name}" holds several texts. Give each of them a row of its own.')
    return as_text(value)

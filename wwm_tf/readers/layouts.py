"""Rewrites tables in which a text or a label is made from several fields, so that each has one column."""

import dataclasses
from collections.abc import Callable
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnOptions, Expected, canonical_label, plain_name
from wwm_tf.readers.nested import parsed
from wwm_tf.readers.tables import Row, Table, as_text

_APPLIES = {"1": True, "true": True, "0": False, "false": False, "": False}

type _Rewrite = Callable[[Row], dict[str, Any]]  # It returns the new fields.


def simplified(table: Table, flags: ColumnOptions, expected: Expected) -> tuple[Table, ColumnOptions]:
    """Returns the table, and the flags with which to read it."""
    fields, rewrite = _PUBLISHED.get(expected.layout, ((), None))
    if rewrite and not flags.text_column and {*fields} <= {*table.names}:
        table = _rewritten(table, fields, rewrite)
    parts = [part.strip() for part in (flags.label_column or "").split(",")]
    if len(parts) > 1 and flags.given["label"] not in table.names:
        numbered = {str(number): name for number, name in enumerate(table.names, 1)}
        columns = {part: name if (name := plain_name(part)) in table.names else numbered.get(name) for part in parts}
        if all(columns.values()):
            table = _rewritten(table, tuple(filter(None, columns.values())), lambda row: _marked_labels(row, columns))
            return table, dataclasses.replace(flags, label_column="label")
        if expected.needs_labels:
            missing = next(part for part, name in columns.items() if not name)
            raise UserError(f"{table.origin}: has no column {missing}, which --label_column names.")
    return table, flags


def _rewritten(table: Table, replaced: tuple[str, ...], rewrite: _Rewrite) -> Table:
    def changed(row: Row) -> Row:
        kept = {name: value for name, value in row.fields.items() if name not in replaced}
        return row._replace(fields=kept | rewrite(row))

    return dataclasses.replace(table, rows=map(changed, table.rows))


def _marked_labels(row: Row, columns: dict[str, Any]) -> dict[str, Any]:
    """Each label has a column of its own, which holds 1 where the label applies."""
    cells = {label: canonical_label(as_text(row.fields.get(name))) for label, name in columns.items()}
    for label, cell in cells.items():
        if cell not in _APPLIES:
            raise UserError(f"{row.place}: column {label} has {cell[:40]!r}. Write 1 if its label applies, or else 0.")
    return {"label": [label for label, cell in cells.items() if _APPLIES[cell]]}


def _keywords_and_abstract(row: Row) -> dict[str, Any]:
    return {"text": as_text(parsed(row.fields.get("keyword"))), "text_b": as_text(row.fields.get("abst"))}


def _marked_noun_and_pronoun(row: Row) -> dict[str, Any]:
    """Marks the two as CLUE's baseline does: _noun_ and [pronoun]."""
    try:
        text, target = row.fields["text"], parsed(row.fields["target"])
        pieces = [*text, ""]
        for span, (opening, closing) in (("span1", "__"), ("span2", "[]")):
            start, words = int(target[f"{span}_index"]), target[f"{span}_text"]
            if not (words and start >= 0 and text.startswith(words, start)):
                raise UserError(f"{row.place}: {words!r} is not at {span}_index {start} of the text. Fix the row.")
            pieces[start] = opening + pieces[start]
            pieces[start + len(words) - 1] += closing
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f'{row.place}: needs a "text", and a "target" with the index and text of two spans.') from None
    return {"text": "".join(pieces)}


# CLUE's layouts, each with the fields that it is known by.
_PUBLISHED: dict[str, tuple[tuple[str, ...], _Rewrite]] = {
    "csl": (("keyword", "abst"), _keywords_and_abstract),
    "wsc": (("text", "target"), _marked_noun_and_pronoun),
}

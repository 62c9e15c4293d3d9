"""Rewrites tables in which a text or a label is made from several fields, so that each has one column."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import NUMBER, ColumnOptions, Expected, canonical_label, plain_name
from wwm_tf.readers.nested import parsed
from wwm_tf.readers.tables import Row, Table, as_text

_APPLIES = {"1": True, "true": True, "0": False, "false": False, "": False}

type _Rewrite = Callable[[Row], dict[str, Any]]  # It returns the new fields.


def simplified(table: Table, flags: ColumnOptions, expected: Expected) -> tuple[Table, ColumnOptions]:
    """Returns the table, and the flags with which to read it."""
    # A number counts the file's own columns, so it becomes a name before any of them is replaced.
    named = {str(number): name for number, name in enumerate(table.names, 1)} | {name: name for name in table.names}
    given: dict[str, Any] = {f"{role}_column": named.get(name, name) for role, name in flags.given.items()}
    fields, rewrite = _PUBLISHED.get(expected.layout, ((), None))
    if rewrite and not flags.text_column and {*fields} <= {*table.names}:
        table, flags = _rewritten(table, fields, rewrite), dataclasses.replace(flags, **given)
    parts = [part.strip() for part in re.split("[,，]", flags.label_column or "")]
    if len(parts) < 2 or not table.sample or flags.given["label"] in table.names:
        return table, flags
    if missing := [part for part in parts if plain_name(part) not in named]:
        if expected.needs_labels:
            raise UserError(f"{table.origin}: has no column {missing[0]}, which --label_column names.")
        return table, flags
    # A label is spelt as in the flag. If the flag gives a number, it is spelt as in the model, or else as its column.
    known = {plain_name(label): label for label in expected.labels}
    names = [named[plain_name(part)] for part in parts]
    columns = {
        part if plain_name(part) == name else known.get(name, name): name
        for part, name in zip(parts, names, strict=True)
    }
    if {*names} & {*given.values()}:
        raise UserError(f"{table.origin}: two of the column flags name the same column.")
    table = _rewritten(table, tuple(names), lambda row: _marked_labels(row, columns))
    changes: dict[str, Any] = given | {"label_column": "label"}
    return table, dataclasses.replace(flags, **changes)


def _rewritten(table: Table, replaced: tuple[str, ...], rewrite: _Rewrite) -> Table:
    def changed(row: Row) -> Row:
        kept = {name: value for name, value in row.fields.items() if name not in replaced}
        return row._replace(fields=kept | rewrite(row))

    return dataclasses.replace(table, rows=map(changed, table.rows))


def _marked_labels(row: Row, columns: dict[str, str]) -> dict[str, Any]:
    """Each label has a column of its own, which holds 1 where the label applies."""
    cells = {label: canonical_label(as_text(row.fields.get(name))) for label, name in columns.items()}
    cells |= {label: f"{float(cell):.15g}" for label, cell in cells.items() if NUMBER.fullmatch(cell)}  # 1E+00 is 1.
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

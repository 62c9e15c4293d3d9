"""Reads a table or JSON records with a sentence in each row, and with its tags, its entities, or neither."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import labelled_texts
from wwm_tf.readers.columns import Expected, named_for
from wwm_tf.readers.nested import name_left_out, parsed
from wwm_tf.readers.tables import Row, Table, as_text
from wwm_tf.tasks.tagging import spans
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence, TaggedTokens, joined, sentences_of
from wwm_tf.text.tags import standard_tags

_TOKEN_NAMES = ("tokens", "words", "chars")
_LABEL_NAMES = ("entities", "ner_tags", "tags", "spans", "label", "labels", "ner", "entity_list", "entity_mentions")
_TOKEN = re.compile(r"[^\s\x02]+")  # ERNIE's files separate tokens with the control character 2.


def read(table: Table, needs_entities: bool, flags: SentenceFormat) -> Iterable[TaggedSentence]:
    if {"data", "annotations"} <= {*table.names}:
        table = Table(table.origin, map(_from_label_studio, table.rows), table.kind)
    if not table.sample:
        return ()
    cells = {name: [parsed(row.fields.get(name)) for row in table.sample] for name in table.names}
    tag_columns = [name for name, column in cells.items() if 2 * sum(map(are_tags, column)) > sum(map(bool, column))]
    named = [name for name in _LABEL_NAMES if name in tag_columns or any(map(_are_spans, cells.get(name, ())))]
    label = flags.column(table.origin, "label", table.names, needs_entities)
    label = label or _only(table, "label", named[:1] or [name for name in tag_columns if name not in _TOKEN_NAMES])
    if not label and needs_entities:
        raise UserError(
            f'{table.origin}: has no tags and no "entities". Write a character and its tag on each line, as in '
            "杭 B-LOC, or name the column that holds them with --label_column."
        )
    has_tags = label in tag_columns or (label and not any(map(_are_spans, cells[label])))
    tokens, texts = [name for name in _TOKEN_NAMES if name in cells], named_for("text", table.names)
    named = tokens + texts if has_tags else texts + tokens  # Tags belong to tokens, and offsets to the text.
    text = flags.column(table.origin, "text", table.names, needs_entities) or next(iter(named), None)
    if not (text or label):
        text = labelled_texts.choose_columns(table, flags, Expected(needs_labels=False, takes_pairs=False))[0]["text"]
    others = [name for name in cells if name != label and not all(as_text(cell).isdecimal() for cell in cells[name])]
    if not (text := text or _only(table, "text", others)):
        raise UserError(f'{table.origin}: has no "text" column. Name it with --text_column.')
    name_left_out(table.origin, {*table.names} - {text, label})
    if label and has_tags:
        return sentences_of((_tagged(row, text, label) for row in table.rows), flags.numbered_tags)
    rows, pieces = table.rows, _TOKEN.findall(as_text([row.fields.get(text) for row in table.sample]))
    has_spaced_characters = sum(len(piece) == 1 for piece in pieces) > max(len(pieces) / 2, len(table.sample))
    if has_spaced_characters and not label and table.kind != "records":
        rows = (row._replace(fields={text: _TOKEN.findall(row.fields[text])}) for row in rows)  # As in 我 住 杭 州.
    return _with_spans(rows, text, label, needs_entities, flags)


def are_tags(value: Any) -> bool:
    """Tells whether a cell holds tags or their numbers. A string with only one could be an id or a class instead."""
    items = [*map(str, _items(value))]
    tags = standard_tags({*items}) if not _are_spans(value) and (len(items) > 1 or isinstance(value, list)) else None
    return tags is not None and 2 * sum(item in tags or item.isdecimal() for item in items) > len(items)


def _are_spans(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and all(isinstance(item, dict | list) for item in value))


def _items(value: Any) -> list[Any]:
    return value if isinstance(value := parsed(value), list) else re.findall(r"[^\s\x02,]+", as_text(value))


def _only(table: Table, role: str, names: Sequence[str]) -> str | None:
    if len(names) > 1:
        raise UserError(f"{table.origin}: columns {', '.join(names)} could each be the {role}. Pass --{role}_column.")
    return next(iter(names), None)


def _from_label_studio(row: Row) -> Row:
    """Unpacks one task of Label Studio's full export."""
    try:
        (result,) = (item["result"] for item in row.fields["annotations"] if not item.get("was_cancelled"))
        entities = [item["value"] for item in result if "start" in item.get("value", ())]
        return row._replace(fields={**row.fields["data"], "entities": entities})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f'{row.place}: expected Label Studio\'s "data" and exactly one annotation.') from None


def _field(row: Row, name: str) -> Any:
    if (value := row.fields.get(name)) is None or isinstance(value, dict):
        raise UserError(f'{row.place}: has no "{name}".')
    return parsed(value) if name in _TOKEN_NAMES else value


def _tagged(row: Row, text: str, label: str) -> TaggedTokens:
    """Splits a row's text so that each tag has one token: at its separators, or else into characters."""
    value, labels = _field(row, text), [*map(str, _items(_field(row, label)))]
    cuts = [value] if isinstance(value, list) else [str(value).split("\x02"), str(value).split(), str(value)]
    if isinstance(value, str):
        cuts += [value.strip(), re.findall("(.) ?", value, re.DOTALL), parsed(value)]  # A space may be a token too.
    for tokens in cuts:
        if len(tokens) == len(labels):
            return TaggedTokens(row.prefix, [row.line], [*map(str, tokens)], labels)
    raise UserError(f"{row.place}: has {len(labels)} tags, but needs one for each token or character. Fix the row.")


def _with_spans(
    rows: Iterable[Row], text: str, label: str | None, needs_entities: bool, flags: SentenceFormat
) -> Iterable[TaggedSentence]:
    kept = []
    for row in rows:
        value, listed = _field(row, text), parsed(row.fields.get(label or ""))
        if listed in (None, "") and "annotation_id" in row.fields and label:  # Label Studio leaves an empty list out.
            listed = []
        if listed in (None, "") and needs_entities:
            raise UserError(f'{row.place}: has no "{label}". For a sentence without entities, write "{label}": [].')
        if listed and isinstance(value, list) and any(len(str(token)) != 1 for token in value):
            raise UserError(f'{row.place}: its offsets may count tokens or characters. Add a "text", or use tags.')
        sentence = joined([*map(str, value)])[0] if isinstance(value, list) else str(value)
        kept.append((row.place, sentence, None if listed in (None, "") else spans.mentions_in(row.place, listed)))
    return spans.resolve(kept, flags)

"""Finds the columns of a table that hold a pair's texts and its score, by flag, by name or by content."""

import dataclasses
import logging
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from wwm_tf.errors import UserError
from wwm_tf.options import uncompared_option
from wwm_tf.readers.columns import NUMBER, ColumnOptions, Expected, named_for, plain_name
from wwm_tf.readers.labelled_texts import refuse_doubtful_header
from wwm_tf.readers.nested import name_left_out
from wwm_tf.readers.tables import Row, Table, as_text

# Besides the names that every table may have.
_NAMES = {
    "text": ("query", "anchor", "question", "sent0", "sentence_a", "问题"),
    "text_b": ("positive", "pos", "passage", "document", "answer", "context", "sent1", "sentence_b", "答案"),
    "negative": ("negative", "neg", "hard_negative", "hard_neg"),
}
_LABEL_NAMES = ("label", "gold_label", "labels", "标签")  # A category or a sentiment is not a similarity.
# Two names that belong together win over all others.
_COUPLES = (
    *(("text_a", "text_b"), ("text", "text_b"), ("text", "text_pair"), ("sentence_a", "sentence_b")),
    *((f"{stem}1", f"{stem}2") for stem in ("sentence", "text", "question", "句子", "文本")),
    *(("premise", "hypothesis"), ("premise", "hypo"), ("sent0", "sent1"), ("sent1", "sent2")),
)
_LAST_COUPLE = ("source", "target")  # These more often mean where a row is from, and its label.
_SCORES = {"entailment": 2.0, "neutral": 1.0, "contradiction": 0.0, "contradictory": 0.0}
_SCORES |= dict.fromkeys(("true", "yes", "是", "相似", "匹配"), 1.0)
_SCORES |= dict.fromkeys(("false", "no", "否", "不相似", "不匹配"), 0.0)
_MAX_CLASSES = 30
_MISSING = ("", "-", "nan", "null", "n/a", "#n/a", "<na>")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairColumns(ColumnOptions):
    negative_column: str | None = uncompared_option(
        None, "The column of a hard negative, which is a text that does not match: its name, or its number from 1."
    )
    ignore_other_columns: bool | None = uncompared_option(
        None,
        "Leave out a pair's further columns even if they look like labels, unless a flag or a usual name gives "
        "them a role. Pairs that then have no scores all match.",
    )

    def is_header(self, cells: Sequence[str], below: Sequence[Sequence[str]] = ()) -> bool:
        names = {plain_name(cell) for cell in cells if len(cell) < 100}
        roles = sum(bool(_named_for(role, names)) for role in (*_NAMES, "label"))
        has_usual_names = roles + len(names.intersection(_LAST_COUPLE)) > 1
        return (has_usual_names and self.header is not False) or super().is_header(cells, below)


def find_columns(table: Table, flags: PairColumns) -> dict[str, str]:
    """Returns the column of "text" and, where the table has them, those of "text_b", "negative" and "label"."""
    cells = {name: [as_text(row.fields.get(name)) for row in table.sample] for name in table.names}
    found, has_names = _flagged(table, flags), table.kind != "no_header"
    if not flags.text_column:
        found |= _named_texts(table, {name: cells[name] for name in cells if name not in found.values()}, found)
    for role in ("negative", "label") if "text_b" in found or not flags.text_column else ():
        if usual := [name for name in _named_for(role, table.names) if name not in found.values()]:
            found.setdefault(role, usual[0])
    ids = [*named_for("id", table.names), *(name for name in cells if _are_ids(cells[name]))]
    free = [name for name in cells if name not in (*found.values(), *ids) and any(cells[name])]
    scores = [name for name in free if _are_scores(cells[name])]
    texts = [name for name in free if not (name in scores or flags.text_column)]
    if len(texts) > len(unfilled := [role for role in ("text", "text_b") if role not in found]) > 0:
        raise UserError(f"{table.origin}: cannot tell which columns hold the texts. {_advice(table)}")
    if texts and "text" in found and "text_b" not in found:  # It could be the second text, or a title or a date.
        raise UserError(f"{table.origin}: cannot tell whether {texts[0]} is a second text. {_advice(table)}")
    found |= zip(unfilled, texts, strict=False)
    if "text" not in found:
        raise UserError(f"{table.origin}: has no column of texts. {_advice(table)}")
    # Without a header, nothing tells a further column from the scores, unless the flags have chosen the texts.
    has_one_text = flags.text_column and "text_b" not in found
    is_settled = has_one_text or (flags.ignore_other_columns and (has_names or flags.text_column))
    if scores and "label" not in found and not is_settled:
        if len(scores) == 1 and not has_names:
            found["label"] = scores[0]
        elif not (has_names and flags.label_column):  # A file to predict may lack the column that the flag names.
            raise UserError(
                f"{table.origin}: cannot tell whether {scores[-1]} holds the scores. {_advice(table, found)}"
            )
    _check_roles(table, found, cells, flags)
    if "label" not in found and not (is_settled or flags.label_column):
        _refuse_possible_labels(table, found, cells, flags)
    if {*found.values()} - {"text", "text_a", "text_b", "label"}:
        _log.info("%s: Reading %s.", table.origin, ", ".join(f"{r} from column {n}" for r, n in found.items()))
    name_left_out(table.origin, [name for name in free if name not in found.values()])
    return found


def score_in(row: Row, name: str) -> float | None:
    if (plain := _plain(written := as_text(row.fields.get(name)))) in _MISSING or plain in _SCORES:
        return _SCORES.get(plain)
    if NUMBER.fullmatch(plain) and math.isfinite(score := float(plain)):
        return score
    raise UserError(f"{row.place}: {written!r:.40} is not a score. Use numbers that are higher for more similar texts.")


def _named_for(role: str, names: Collection[str]) -> list[str]:
    if role == "label":
        return [*named_for("score", names), *(name for name in _LABEL_NAMES if name in names)]
    own = [name for name in _NAMES[role] if name in names]
    return own if role == "negative" else [*own, *named_for(role, names)]


def _named_texts(table: Table, free: Mapping[str, Sequence[str]], flagged: Collection[str]) -> dict[str, str]:
    """Returns the columns that have a usual name for "text" and for "text_b". It stops if two fit one role."""
    usual = {role: _named_for(role, free) for role in ("text", "text_b") if role not in flagged}
    if "text_b" in usual:
        if couple := next((names for names in _COUPLES if {*names} <= free.keys()), None):
            return dict(zip(usual, couple, strict=True))
        if not any(usual.values()) and {*_LAST_COUPLE} <= free.keys():
            usual = {role: [name] for role, name in zip(usual, _LAST_COUPLE, strict=True)}
        # An answer or a target may be a label.
        usual["text_b"] = [name for name in usual["text_b"] if not (any(free[name]) and _are_scores(free[name]))]
    for role, names in usual.items():
        if len(names) > 1:
            raise UserError(f"{table.origin}: both {names[0]} and {names[1]} could be the {role}. {_advice(table)}")
    return {role: names[0] for role, names in usual.items() if names}


def _flagged(table: Table, flags: PairColumns) -> dict[str, str]:
    given = flags.given | ({"negative": plain_name(flags.negative_column)} if flags.negative_column else {})
    by_name = {str(number): name for number, name in enumerate(table.names, 1)} | {name: name for name in table.names}
    found = {role: by_name[name] for role, name in given.items() if name in by_name}
    # The flags apply to every file, but only the training file has hard negatives, and a test file has no scores.
    if lacking := [given[role] for role in ("text", "text_b") if role in given and role not in found]:
        raise UserError(f"{table.origin}: has no column {lacking[0]}. {_advice(table)}")
    if len(set(found.values())) < len(found):
        raise UserError(f"{table.origin}: two of the column flags name the same column.")
    return found


def _check_roles(table: Table, found: Mapping[str, str], cells: dict[str, list[str]], flags: PairColumns) -> None:
    if table.kind == "no_header" and flags.header is None:
        refuse_doubtful_header(table.sample[0].place, cells, dict(found), Expected(False, _SCORES))
    if "text_b" not in found and (other := found.get("label") or found.get("negative")):
        raise UserError(
            f"{table.origin}: has the column {other}, but only one text in each row. Pass --text_column and "
            "--text_b_column for pairs, or only --text_column to use the bare texts."
        )
    if "label" in found and "negative" in found:
        raise UserError(f"{table.origin}: has both scores and hard negatives, but no loss uses both. Remove one.")


def _refuse_possible_labels(
    table: Table, found: Mapping[str, str], cells: dict[str, list[str]], flags: PairColumns
) -> None:
    """Labels that are not known as scores must not turn into texts, or be left out so that every pair matches."""
    named = found.values() if table.kind != "no_header" or flags.text_column else ()
    for name in cells:
        if name not in named and 1 < len(set(cells[name])) <= min(len(cells[name]) // 3, _MAX_CLASSES):
            advice = _advice(table, () if name in found.values() else found)
            raise UserError(f"{table.origin}: column {name} has few values, so it may hold labels. {advice}")


def _advice(table: Table, roles: Collection[str] = ()) -> str:
    """`roles` are those that have been found."""
    names = ", ".join(table.names[:30])
    if "text_b" not in roles:
        flags = "--text_column and, as needed, --text_b_column, --label_column or --negative_column"
        return f"Pass {flags}, each with one of {names}."
    texts = " with --text_column and --text_b_column" if table.kind == "no_header" else ""
    return f"Pass --label_column with one of {names}. If all the pairs match, pass --ignore_other_columns{texts}."


def _are_scores(cells: Sequence[str]) -> bool:
    written = [plain for cell in cells if (plain := _plain(cell)) not in _MISSING]
    return 2 * sum(cell in _SCORES or bool(NUMBER.fullmatch(cell)) for cell in written) >= len(written)


def _are_ids(cells: Sequence[str]) -> bool:
    """Tells whether the cells only name the rows, as 17 or dev-17 do. A few whole scores may also all differ."""
    if len(set(cells)) < len(cells) or not all(re.fullmatch(r"[A-Za-z_-]*\d[\w-]{0,40}", c, re.ASCII) for c in cells):
        return False
    if not all(map(str.isdecimal, cells)):
        return not all(map(NUMBER.fullmatch, cells))
    return len(cells) > (6 if sorted(cells, key=int) == list(cells) else 30)


def _plain(cell: str) -> str:
    return re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", unicodedata.normalize("NFKC", cell).lower())  # 3,8 is 3.8.

"""Finds the columns of a table that hold the texts and the label, by flag, by name or by content."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from wwm_tf.errors import UserError
from wwm_tf.options import Need, uncompared_option

SURE_NAMES = ("text", "text_a", "text_b", "label")
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
NAME_LIKE = re.compile(r"(?!\d+$)[\w #:()（）-]{0,40}")

_TOPIC = "(?:用户|客户|商品|新闻|微博|短信|原始|评论|评价|留言|反馈|投诉|问题|文章|文本|情感|情绪|意图|分类)"
# The usual names for each role, as regular expressions in order of preference.
_NAMES = {
    "text": "text_a text sentence1 text1 question1 premise #1_string sentence content review 句子1 文本1 "
    f"{_TOPIC}*(文本|句子|内容|正文|评论) (review|comment|sentence)_?(text|content) comment",
    "text_b": "text_b text_pair sentence2 text2 question2 hypothesis hypo #2_string 句子2 文本2",
    "label": f"label gold_label labels quality category class sentiment {_TOPIC}*(标签|类别|分类)",
    "score": "score scores similarity similarity_score relevance rating 分数 得分 评分 相似度",
    "id": r"(.*_)?id index idx qid uid guid unnamed:_0 __index_level_0__ \w{0,4}(序号|编号)",
    "question": "question query_text 问题",
    "passage": "context passage context_text 文章",
    "tagging": "tokens words chars entities ner_tags tags spans ner entity_list entity_mentions",
}
_MIN_ROWS_TO_JUDGE = 20
_PAIRS = Need("a task that takes two texts", lambda options: options.reads_pairs)


@functools.lru_cache(4096)
def plain_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def named_for(role: str, names: Collection[str]) -> list[str]:
    """Returns those of the names that are usual for the role, the likeliest first."""
    return [name for pattern in _NAMES[role].split() for name in names if re.fullmatch(pattern, name)]


def canonical_label(label: str) -> str:
    """Gives one spelling to labels that are written in several ways: 1, 1.0 and full-width １, or true and TRUE."""
    if NUMBER.fullmatch(number := unicodedata.normalize("NFKC", label)):
        return str(int(float(number))) if "." in number and float(number).is_integer() else number
    return label.lower() if label.lower() in ("true", "false") else label


@dataclasses.dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """How to read a table. A column is given by its name in the header, or by its number from 1."""

    text_column: str | None = uncompared_option(
        None, "The column of the text, or of a tagging file's tokens: its name, or its number from 1."
    )
    text_b_column: str | None = uncompared_option(
        None, "The column of a pair's second text: its name, or its number from 1.", needs=_PAIRS
    )
    label_column: str | None = uncompared_option(
        None,
        "The column of the label, score, tags or entities: its name, or its number from 1. "
        "If each label has a column of 0 and 1, list those columns with commas.",
    )
    header: bool | None = uncompared_option(
        None, "Whether a table's first row is a header. By default, this is detected from its cells."
    )

    reads_pairs: ClassVar[bool] = True

    @property
    def given(self) -> dict[str, str]:
        columns = {"text": self.text_column, "text_b": self.text_b_column, "label": self.label_column}
        return {role: plain_name(column) for role, column in columns.items() if column}

    def is_header(self, cells: Sequence[str], below: Sequence[Sequence[str]] = ()) -> bool:
        """A row is a header if it has two usual names, or if it has one and differs from the rows `below` it."""
        names = {plain_name(cell) for cell in cells if len(cell) < 100}
        usual = {name for role in _NAMES for name in named_for(role, names)}
        if self.header is False or len(usual) > 1 or any(n in names and not n.isdigit() for n in self.given.values()):
            return self.header is not False
        recurs = any(a and a == b for row in below if row != cells for a, b in zip(cells, row, strict=False))
        return bool(usual) and all(map(NAME_LIKE.fullmatch, cells)) and not recurs

    def find_header(self, origin: str, rows: Sequence[Sequence[str]], title_rows: int) -> int | None:
        """Returns the index of the header among a table's first rows. Up to `title_rows` rows may stand above it."""
        widths = [sum(map(bool, row)) for row in rows[: title_rows + 1]]
        for index, width in enumerate(widths):
            is_under_title = all(above < 2 or above != width for above in widths[:index])
            if width < 2 <= max(widths) and len(rows[index]) < 2:
                continue
            if self.is_header(rows[index], rows[index + 1 :]) and (not index or (width > 1 and is_under_title)):
                return index
            if self.header is None and index and len(set(map(plain_name, rows[index])) & {*SURE_NAMES}) == width > 0:
                raise UserError(
                    f"{origin}: row {index + 1} looks like a header. Remove the rows above it, or pass --noheader."
                )
        return next((index for index, width in enumerate(widths) if width > 1), 0) if self.header else None


@dataclasses.dataclass(frozen=True)
class Expected:
    """Describes what the caller knows about a file before it is read."""

    needs_labels: bool
    labels: Collection[str] = ()
    takes_pairs: bool | None = None
    are_questions: bool = False
    reads_labels: bool = True  # If it is true, the column flags may be meant only for the labelled files.
    text_flag: str = "text_column"
    are_scores: bool = False  # Whether the labels are numbers to predict, and not classes.
    layout: str = ""  # The name of a published layout that the file may have. See layouts.py.


def find_columns(
    origin: str, columns: Mapping[str, Sequence[str]], has_names: bool, flags: ColumnOptions, expected: Expected
) -> dict[str, str]:
    """Returns the names of the columns for "text" and, where the table has them, for "text_b" and "label".

    `columns` holds the first cells of each column.
    """
    names, found = list(columns), _flagged(origin, list(columns), flags, expected)
    for role, kind in (("text", "question"), ("text_b", "passage"), ("label", "label")):
        if role not in found and not (role == "text_b" and "text" in flags.given):
            usual = named_for(kind, names) if expected.are_questions else []
            if usual := [name for name in usual or named_for(role, names) if name not in found.values()]:
                found[role] = usual[0]
    if expected.are_scores and "label" not in flags.given:
        found |= _named_scores(origin, [name for name in names if name not in found.values()], found, expected)
    ids = named_for("id", names)
    free = [name for name in names if name not in (*found.values(), *ids) and any(columns[name])]
    texts_wanted = 0 if "text" in found else 2 if expected.takes_pairs else 1
    candidates = {name: columns[name] for name in free if "label" not in found and len(free) > texts_wanted}
    choose = _score_column if expected.are_scores else _label_column
    if candidates and (label := choose(origin, candidates, texts_wanted, expected)):
        found["label"] = label
        free.remove(label)
    if "label" not in found and expected.needs_labels:
        raise UserError(f"{origin}: has no column of labels. Separate the columns with tabs, or save it as CSV.")
    if len(free) > texts_wanted > 0:
        free = [name for name in free if not _is_numbering(columns[name])] or free
    for role, name in found.items():  # A usual name is not trusted if another column fits the role as well.
        rivals = [other for other in free if other.startswith(f"{name}.")]  # The header has the name twice.
        if expected.needs_labels and expected.takes_pairs is None and name not in SURE_NAMES:
            if role == "label":
                rivals += named_for("label", free)
            elif "text_b" not in found:
                rivals += [other for other in free if _is_varied(columns[other]) and not _is_numbering(columns[other])]
        if rivals and role not in flags.given:
            raise UserError(
                f"{origin}: both {name} and {rivals[0]} could be the {role}. {ask_for(role, names, expected)}"
            )
    if "text" not in found:
        # Two columns beside the label are a pair, unless a header names them as something else.
        is_pair = len(free) == 2 and "text_b" not in found and (not has_names or expected.takes_pairs)
        if (len(free) != 1 and not is_pair) or (has_names and expected.are_questions):
            raise UserError(f"{origin}: cannot tell which column holds the text. {ask_for('text', names, expected)}")
        found |= dict(zip(("text", "text_b"), free, strict=False))
    return found


def ask_for(role: str, names: list[str], expected: Expected) -> str:
    flag = expected.text_flag if role == "text" else f"{role}_column"
    pairs = ", and for pairs --text_b_column," if flag == "text_column" else ""
    return f"Pass --{flag}{pairs} with one of {', '.join(names[:30])}."


def _flagged(origin: str, names: list[str], flags: ColumnOptions, expected: Expected) -> dict[str, str]:
    """Returns the columns that the flags name, by role."""
    found, has_only_texts = {}, not expected.needs_labels and len(names) <= len(flags.given.keys() - {"label"})
    for role, name in flags.given.items():
        if role == "label" and has_only_texts and expected.reads_labels:
            continue
        if name in names or (name.isdecimal() and 1 <= int(name) <= len(names)):
            found[role] = name if name in names else names[int(name) - 1]
        elif has_only_texts and expected.reads_labels:
            return {}  # The flags describe the labelled files.
        elif role != "label" or expected.needs_labels or not expected.reads_labels:
            raise UserError(f"{origin}: has no column {name}. {ask_for(role, names, expected)}")
    if len(set(found.values())) < len(found):
        raise UserError(f"{origin}: two of the column flags name the same column.")
    return found


def _label_column(origin: str, free: dict[str, Sequence[str]], texts_wanted: int, expected: Expected) -> str | None:
    """Chooses the label among the `free` columns: one that has the model's labels, or else the fewest values."""
    labels = set(map(canonical_label, expected.labels))
    known = [name for name, cells in free.items() if 2 * sum(canonical_label(c) in labels for c in cells) > len(cells)]
    # A second column of few values, such as stars beside a verdict, could also be the label.
    few = [name for name, cells in free.items() if 1 < len(set(cells)) <= min(len(cells) // 10, 30)]
    order = {name: (len(set(cells)), sum(map(len, cells))) for name, cells in free.items()}
    best, *others = sorted(known or few or free, key=order.__getitem__)
    if not expected.needs_labels:  # Other tools need a label on every row, so it is often a placeholder.
        may_be_text = max(map(len, free[best])) > 20 or (labels and expected.takes_pairs is None and order[best][0] > 1)
        return best if known or not (may_be_text or _is_varied(free[best])) else None
    is_varied = not known and len(free[best]) >= _MIN_ROWS_TO_JUDGE and _is_varied(free[best])
    if is_varied and len(scores := [name for name, cells in free.items() if _has_fractions(cells)]) == 1:
        return scores[0]  # The caller can then name the flag for regression.
    is_rival = bool(known or few)
    if is_varied or (others and (order[others[0]] == order[best] or (is_rival and len(free) > texts_wanted + 1))):
        raise UserError(f"{origin}: cannot tell which column holds the labels. {ask_for('label', [*free], expected)}")
    return best


def _named_scores(origin: str, free: list[str], found: dict[str, str], expected: Expected) -> dict[str, str]:
    """Returns the role "label" with the column that has a usual name for scores, if one has."""
    first, *others = [*named_for("score", free), *([found["label"]] if "label" in found else [])] or [""]
    if others and expected.needs_labels:
        advice = ask_for("label", [first, *others], expected)
        raise UserError(f"{origin}: both {first} and {others[0]} could be the score. {advice}")
    return {"label": first} if first else {}


def _score_column(origin: str, free: dict[str, Sequence[str]], texts_wanted: int, expected: Expected) -> str | None:
    """Chooses the column of numbers. One whose whole numbers never repeat may only number the rows."""
    numeric = [name for name, cells in free.items() if _are_mostly_numbers(cells)]
    likely = [name for name in numeric if _has_fractions(free[name]) or len(set(free[name])) < len(free[name])]
    if expected.needs_labels and len(likely := likely or numeric) != 1:
        raise UserError(f"{origin}: cannot tell which column holds the scores. {ask_for('label', [*free], expected)}")
    return likely[0] if len(likely) == 1 else None


def _are_mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > sum(map(bool, cells))


def _has_fractions(cells: Sequence[str]) -> bool:
    return _are_mostly_numbers(cells) and any(float(cell) % 1 for cell in cells if NUMBER.fullmatch(cell))


def _is_varied(cells: Sequence[str]) -> bool:
    return 2 * len(set(cells)) > len(cells)


def _is_numbering(cells: Sequence[str]) -> bool:
    """Tells whether the cells are numbers, or ids such as dev-17."""
    return all(NUMBER.fullmatch(cell) or re.fullmatch(r"[A-Za-z_-]*\d[\w-]*|", cell, re.ASCII) for cell in cells)

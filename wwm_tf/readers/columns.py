"""Tells which columns of a table hold the texts and the label: by flag, by name, or by what they hold."""

import dataclasses
import logging
import re
from collections.abc import Collection, Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.tables import Row

# In order of preference. Any one of the sure names makes a row a header. Of the others it takes two.
_NAMES = {
    "text": "text_a text sentence1 text1 question1 premise #1_string sentence content review 句子1 文本 句子 内容 评论",
    "text_b": "text_b text_pair sentence2 text2 question2 hypothesis hypo #2_string 句子2",
    "label": "label gold_label labels quality category class sentiment 标签 类别 分类",
    "id": "id index idx qid guid #1_id #2_id unnamed:_0 序号 编号",
}
_ROLE_NAMES = {role: names.split() for role, names in _NAMES.items()}
_SURE_NAMES = {"text", "text_a", "text_b", "label"}
_MIN_ROWS_TO_JUDGE = 20

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ColumnFlags:
    """Each column is a name in the header, or a number from 1."""

    text_column: str | None = None
    text_b_column: str | None = None
    label_column: str | None = None
    header: bool | None = None

    @property
    def given(self) -> dict[str, str]:
        columns = {"text": self.text_column, "text_b": self.text_b_column, "label": self.label_column}
        return {role: plain_name(column) for role, column in columns.items() if column}

    def is_header(self, cells: list[str]) -> bool:
        names = set(map(plain_name, cells))
        if self.header is False:
            return False
        if names & (_SURE_NAMES | {name for name in self.given.values() if not name.isdigit()}):
            return True
        roles = sum(bool(names.intersection(known)) for known in _ROLE_NAMES.values())
        return roles >= 2 or (roles == len(cells) == 1 and cells[0].isascii() and not names & {*_ROLE_NAMES["label"]})

    def is_role(self, name: str) -> bool:
        """Whether a column of this name could be one that is read."""
        known = (*_ROLE_NAMES["text"], *_ROLE_NAMES["text_b"], *_ROLE_NAMES["label"], *self.given.values())
        return plain_name(name) in known


@dataclasses.dataclass(frozen=True)
class Expected:
    """What the caller knows of a file before it is read."""

    needs_labels: bool
    labels: Collection[str] = ()
    takes_pairs: bool | None = None


def plain_name(cell: str) -> str:
    return re.sub(r"\s+", "_", cell.strip().lower())


def find_columns(
    origin: str, header: Sequence[str] | None, rows: Sequence[Row], flags: ColumnFlags, expected: Expected
) -> dict[str, int]:
    """The indexes of "text" and, where the table has them, of "text_b" and "label"."""
    names = [plain_name(cell) for cell in header or [""] * len(rows[0].cells)]
    columns = [[row.cells[index] for row in rows] for index in range(len(names))]
    found = _flagged(origin, names, flags, expected)
    for role in ("text", "text_b", "label"):
        if role not in found and not (role == "text_b" and "text" in flags.given):
            named = (names.index(name) for name in _ROLE_NAMES[role] if name in names)
            if (index := next((index for index in named if index not in found.values()), None)) is not None:
                found[role] = index
    free = [
        index
        for index, column in enumerate(columns)
        if index not in found.values() and any(column) and names[index] not in _ROLE_NAMES["id"]
    ]
    if expected.takes_pairs is None:  # Otherwise the model or the task has settled what is read.
        _refuse_rivals(origin, names, columns, found, free, flags)
    if "label" not in found and (label := _label_column(origin, columns, free, found, expected)) is not None:
        found["label"] = label
        free.remove(label)
    if "text" not in found:
        if not (len(rows) == 1 and len(free) == 2 and expected.takes_pairs):  # One cell may be iPhone12.
            free = [index for index in free if not _is_numbering(columns[index])] or free
        # Two columns beside the label are a pair, unless a header names them as something else.
        is_pair = len(free) == 2 and "text_b" not in found and (header is None or expected.takes_pairs)
        if len(free) != 1 and not is_pair:
            raise UserError(
                f"{origin}: cannot tell which column holds the text. Pass --text_column, and for pairs "
                f"--text_b_column, with one of {_choices(names)}."
            )
        found |= dict(zip(("text", "text_b"), free, strict=False))
    if len(names) > 1 and any(names[index] not in _SURE_NAMES for index in found.values()):
        chosen = (f"{role} from column {names[index] or index + 1}" for role, index in found.items())
        _log.info("%s: %s.", origin, ", ".join(chosen))
    return found


def _refuse_rivals(
    origin: str, names: list[str], columns: list[list[str]], found: dict[str, int], free: list[int], flags: ColumnFlags
) -> None:
    """A column that was picked by a name that is not sure must be the only one that could be meant."""
    unsure = {role for role, index in found.items() if role not in flags.given and names[index] not in _SURE_NAMES}
    texts = [index for index in free if _is_varied(columns[index]) and not _is_numbering(columns[index])]
    if "text" in unsure and "text_b" not in found and texts and "label" in found:
        raise UserError(
            f"{origin}: both {names[found['text']]} and {names[texts[0]] or texts[0] + 1} hold text. Pass "
            "--text_column, and for pairs --text_b_column."
        )
    if "label" in unsure and (labels := [names[index] for index in free if names[index] in _ROLE_NAMES["label"]]):
        raise UserError(f"{origin}: both {names[found['label']]} and {labels[0]} could be labels. Pass --label_column.")


def _flagged(origin: str, names: list[str], flags: ColumnFlags, expected: Expected) -> dict[str, int]:
    found = {}
    for role, name in flags.given.items():
        if name in names:
            found[role] = names.index(name)
        elif name.isdecimal() and 1 <= int(name) <= len(names):
            found[role] = int(name) - 1
        elif role != "label" or expected.needs_labels:
            if expected.needs_labels or len(names) > len(flags.given.keys() - {"label"}):
                raise UserError(f"{origin}: has no column {name} (--{role}_column), only {_choices(names)}.")
            return {}  # The flags describe the labelled files. This one holds nothing but its texts.
    if not expected.needs_labels and len(names) == len(flags.given.keys() - {"label"}):
        found.pop("label", None)
    if len(set(found.values())) < len(found):
        raise UserError(f"{origin}: two of the column flags name the same column.")
    return found


def _label_column(
    origin: str, columns: list[list[str]], free: list[int], found: dict[str, int], expected: Expected
) -> int | None:
    known = [index for index in free if set(columns[index]) <= set(expected.labels)]
    texts_wanted = 0 if "text" in found else 2 if expected.takes_pairs else 1
    if not expected.needs_labels:
        dummies = [index for index in free if len(columns[index]) > 1 and len(set(columns[index])) == 1]
        return next(iter(known or dummies), None) if len(free) > texts_wanted else None
    if len(free) <= texts_wanted:
        raise UserError(f"{origin}: has no column of labels. Separate the columns with tabs, or save it as CSV.")

    def unlikeness(index: int) -> tuple[int, int, int]:
        column = columns[index]
        strangers = sum(cell not in expected.labels for cell in column)
        return strangers, len(set(column)) if len(set(column)) > 1 else len(column), sum(map(len, column))

    best, *others = sorted(free, key=unlikeness)
    is_varied = len(columns[best]) >= _MIN_ROWS_TO_JUDGE and _is_varied(columns[best])
    # A second column of few values, such as stars beside a verdict, could be meant just as well.
    has_rival = any(
        unlikeness(other) == unlikeness(best) or 1 < len(set(columns[other])) <= min(len(columns[other]) // 10, 30)
        for other in others
        if len(free) > texts_wanted + 1 or unlikeness(other) == unlikeness(best)
    )
    if best not in known and (is_varied or has_rival):
        raise UserError(f"{origin}: cannot tell which column holds the labels, if any does. Pass --label_column.")
    return best


def _is_varied(column: list[str]) -> bool:
    return 2 * len(set(column)) > len(column)


def _is_numbering(column: list[str]) -> bool:
    """Such as 17, or dev-17."""
    return all(re.fullmatch(r"[A-Za-z_-]*\d+", cell) for cell in column) and len(set(column)) == len(column)


def _choices(names: list[str]) -> str:
    return ", ".join(name or str(number) for number, name in enumerate(names[:30], 1))

"""Reads questions from tables and JSON lines, and from the files of C3 and CHID as they are published."""

import functools
import itertools
import re
import string
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnOptions, canonical_label, plain_name
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.nested import first_of, name_left_out, parsed, parsed_texts
from wwm_tf.readers.tables import Row, as_text
from wwm_tf.tasks.multiple_choice.question import BLANK, OTHER_BLANK, Question

_QUESTION = ("question", "query", "问题", "题目")
_CONTEXT = ("context", "passage", "article", "content", "text", "文章")
_CHOICES = ("choices", "choice", "options", "candidates", "选项")
_ANSWER = ("answer", "label", "groundtruth", "answers", "答案")
_KEY = ("label", "key")
_CHOICE_COLUMN = re.compile(r"(?:choice|option|选项)_?([a-z]|\d{1,4})")
NUMBERED_BLANK = re.compile(r"#idiom\d+#")
_ANY_BLANK = re.compile(r"#idiom\d*#")


class _Header(ColumnOptions):
    def is_header(self, cells: Sequence[str], below: Sequence[Sequence[str]] = ()) -> bool:
        return not {*map(plain_name, cells)}.isdisjoint((*_QUESTION, *_CONTEXT)) and len(cells) > 1


def each_question(file: DataFile, sample_size: int = tables.SAMPLE_ROWS) -> Iterator[Question]:
    """Yields the questions as they are read. Their answers are still as the file writes them."""
    lines = None
    if file.ending not in tables.BINARY_ENDINGS:
        head, lines = tables.peek(file.each_line(), 2, lambda line: len(line.strip()))
        if re.match(r"\s*\[\s*\[", "".join(head)):
            yield from _c3_questions(file, lines)
            return
    table = tables.read_table(file, _Header(), sample_size=sample_size, lines=lines)
    if table.kind == "no_header":
        raise UserError(f"{file}: needs a header that names its columns: context, question, choices and answer.")
    names = dict.fromkeys(table.names)
    columns = _choice_columns(names)
    name_left_out(file, _unread(names, columns))
    for row in table.rows:
        if late := row.fields.keys() - names.keys():  # In JSON, any row may bring a new field.
            names |= dict.fromkeys(late)
            columns = _choice_columns(names)
            name_left_out(file, late & _unread(names, columns))
        yield from _questions(row, columns)


def plain_key(written: Any) -> str:
    """Gives one spelling to the name of a choice: A, a and full-width Ａ, or 1 and 1.0."""
    return canonical_label(unicodedata.normalize("NFKC", as_text(written)).lower())


def _unread(names: Collection[str], columns: Sequence[str]) -> set[str]:
    roles = (_QUESTION, _CONTEXT, _CHOICES, _ANSWER)
    used = [next((name for name in usual if name in names), "") for usual in roles]
    return {*names} - {*used, *(columns if {*names}.isdisjoint(_CHOICES) else ()), "line", "realcount"}


def _c3_questions(file: DataFile, lines: Iterable[str]) -> Iterator[Question]:
    """Each document is [its lines, its questions, its id]."""
    documents = itertools.chain.from_iterable(value for _, value in file.json_values(lines))
    for number, document in enumerate(documents, 1):
        match document:
            case [list(context), list(questions), *_] if all(isinstance(question, dict) for question in questions):
                for question in questions:
                    yield from _questions(Row(f"{file}: item ", number, question | {"context": context}), [])
            case _:
                raise UserError(f"{file}: item {number}: expected C3's list of a document's lines, questions and id.")


def _choice_columns(names: Collection[str]) -> list[str]:
    """Returns the columns choice_1, choice_2 in their order, or else A, B, C up to the first letter that is missing."""
    marks = {name: found[1] for name in names if (found := _CHOICE_COLUMN.fullmatch(name))}
    letters = itertools.takewhile(names.__contains__, string.ascii_lowercase)
    return sorted(marks, key=lambda name: marks[name].zfill(4)) or list(letters)


def _questions(row: Row, choice_columns: Sequence[str]) -> Iterator[Question]:
    """A row is one question, unless its context has several blanks, as in CHID."""
    fields = row.fields
    choices, keys = _choices(row, choice_columns)
    context, answer = parsed_texts(first_of(fields, _CONTEXT, "")), first_of(fields, _ANSWER)
    if isinstance(answer, str) and answer not in _texts(choices):  # A choice such as [0, 1] is not a list of answers.
        answer = parsed(answer)
    own_id = value if isinstance(value := fields.get("id"), str | int | None) else str(value)
    asked = as_text(first_of(fields, _QUESTION))
    question = functools.partial(Question, asked, prefix=row.prefix, line=row.line, keys=keys)
    passages = [as_text(part) for part in (context if isinstance(context, list) else [context])]
    blanks = [(passage, found) for passage in passages for found in _ANY_BLANK.finditer(passage)]
    has_own_lists = bool(choices) and all(isinstance(own, list) for own in choices)
    if not (has_own_lists or len(blanks) > 1 or any(found[0] != BLANK for _, found in blanks)):
        yield question("\n".join(passages), _texts(choices), written_answer=answer, id=own_id).checked()
        return
    answers = first_of(answer, ("candidate_id", "text")) if isinstance(answer, Mapping) else answer
    if not isinstance(answers, list):
        answers = [answers] if as_text(answers) else []
    answers, lists = answers or [None] * len(blanks), choices if has_own_lists else [choices] * len(blanks)
    if not len(blanks) == len(answers) == len(lists):
        raise UserError(f"{row.place}: needs a list of choices and an answer for each of its {len(blanks)} blanks.")
    for (passage, found), own, answer in zip(blanks, lists, answers, strict=True):
        sides = (_ANY_BLANK.sub(OTHER_BLANK, side) for side in (passage[: found.start()], passage[found.end() :]))
        name = own_id if found[0] == BLANK else found[0]
        yield question(BLANK.join(sides), _texts(own), written_answer=answer, id=name).checked()


def _choices(row: Row, columns: Sequence[str]) -> tuple[list[Any], tuple[str, ...]]:
    """Returns the choices, and their keys if each has one of its own."""
    if columns and row.fields.keys().isdisjoint(_CHOICES):
        choices = [as_text(row.fields.get(name)) for name in columns]
        while choices and not choices[-1]:  # A question may have fewer choices than the table has columns.
            choices.pop()
        return choices, ()
    match parsed(first_of(row.fields, _CHOICES)):
        case {"text": list(choices)} as lists:
            written = first_of(lists, _KEY)
        case dict(by_key) if "text" not in by_key:
            written = list(by_key)
            if all(re.fullmatch(r"[a-z]|\d{1,4}", plain_key(key)) for key in by_key):
                written.sort(key=lambda key: plain_key(key).zfill(4))
            choices = [by_key[key] for key in written]
        case list(choices):
            written = [first_of(choice, _KEY) if isinstance(choice, dict) else None for choice in choices]
            if all(key in (0, 1) for key in written):  # They say which choice is right, and name none.
                written = None
        case _:
            raise UserError(
                f'{row.place}: has no list of "choices", such as ["是", "否"], and no columns A, B and so on.'
            )
    keys = tuple(map(plain_key, written)) if isinstance(written, list) else ()
    return choices, keys if len(keys) == len({*keys} - {""}) == len(choices) else ()


def _texts(choices: Iterable[Any]) -> tuple[str, ...]:
    return tuple(as_text(choice.get("text", choice) if isinstance(choice, dict) else choice) for choice in choices)

"""Reads questions in the format of SQuAD, CJRC or the original CMRC 2018, or from the rows of a table."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnOptions, named_for
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.nested import first_of, name_left_out, parsed

YES, NO = "YES", "NO"
_IDS, _ANSWERS = ("id", "query_id", "qid"), ("answers", "answer", "answer_text", "答案")
_STRUCTURE = {"data", "version", "paragraphs", "qas", "caseid", "domain", "answer_start", "is_impossible"}
_named_for = functools.lru_cache(named_for)  # Most questions have the same keys.


@dataclasses.dataclass(frozen=True, slots=True)
class ReferenceAnswer:
    text: str  # It is empty if this reference answer says that there is no answer.
    start: int | None = None  # The offset that the file gives, which may be wrong.

    @property
    def is_yes_or_no(self) -> bool:
        return self.text in (YES, NO) and (self.start is None or self.start < 0)


@dataclasses.dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    passage: str
    answers: tuple[ReferenceAnswer, ...] | None = (
        None  # None if the file does not give them, and () if it is unanswerable.
    )
    domain: str | None = None  # Only CJRC has one.


def read_questions(file: DataFile, needs_answers: bool) -> list[Question]:
    """Reads a whole file. With `needs_answers`, each question must have an answer or be marked as impossible."""
    file.check_size()
    questions: dict[str, Question] = {}
    unread: set[str] = set()
    for origin, article in _articles(file):
        place = origin
        try:
            for paragraph in article.get("paragraphs", [article]):
                passage_key = _key_of_text(paragraph, "passage")
                for entries in paragraph.get("qas", [paragraph]):
                    identifier = str(first_of(entries, _IDS, len(questions) + 1))
                    place = f"{origin}, question {identifier}"
                    if identifier in questions:
                        raise UserError(f"{place}: an earlier question has the same id.")
                    key, answers = _key_of_text(entries, "question"), _answers(entries)
                    if answers is None and needs_answers:
                        raise UserError(f'{place}: has no answers, and does not say "is_impossible": true.')
                    domain = str(article.get("domain", "civil")) if "caseid" in article else None
                    questions[identifier] = Question(identifier, entries[key], paragraph[passage_key], answers, domain)
                    unread |= {*article, *paragraph, *entries} - {key, passage_key}
        except KeyError as error:
            raise UserError(f"{place}: has no {error} text. Use SQuAD's format, or a table with a header.") from None
        except (AttributeError, OverflowError, TypeError, ValueError):
            advice = 'Each answer needs a "text", and its "answer_start" must be a number'
            raise UserError(f"{place}: is not in SQuAD's format. {advice}.") from None
    if not questions:
        raise UserError(f"{file}: holds no questions.")
    name_left_out(file, unread - {*_IDS, *_ANSWERS, *_STRUCTURE})
    return list(questions.values())


def _articles(file: DataFile) -> Iterator[tuple[str, Any]]:
    table = tables.read_table(file, ColumnOptions())
    for row in table.rows:
        if table.kind != "records":  # An empty cell is a missing field, and a cell may hold a list of answers.
            yield row.place, {name: parsed(c) if name == "answers" else c for name, c in row.fields.items() if c}
        elif isinstance(articles := row.fields.get("data"), list):
            yield from ((f"{file}: article {number}", article) for number, article in enumerate(articles, 1))
        else:
            yield row.place, row.fields


def _answers(entries: dict[str, Any]) -> tuple[ReferenceAnswer, ...] | None:
    listed = first_of(entries, _ANSWERS, [])
    if isinstance(listed, dict) and isinstance(listed["text"], list):  # A list of texts, and a list of their starts.
        starts = listed.get("answer_start") or [None] * len(listed["text"])
        return tuple(_answer(*answer) for answer in zip(listed["text"], starts, strict=True))
    start = entries.get("answer_start")
    answers = tuple(map(_answer, listed)) if isinstance(listed, list) else (_answer(listed, start),)
    # An answer overrides is_impossible, because CJRC's dev set gives answers to some impossible questions.
    is_impossible = str(entries.get("is_impossible")).lower() == "true" or any(item.start == -1 for item in answers)
    return () if is_impossible and not any(answer.text for answer in answers) else answers or None


def _answer(value: Any, start: Any = None) -> ReferenceAnswer:
    text, start = (value["text"], value.get("answer_start")) if isinstance(value, dict) else (value, start)
    if not isinstance(text, str | int | float):  # Some of CMRC's answers are numbers.
        raise TypeError
    return ReferenceAnswer(str(text), None if start is None else int(float(start)))


def _key_of_text(entries: dict[str, Any], role: str) -> str:
    if not (keys := [key for key in _named_for(role, tuple(entries)) if isinstance(entries[key], str)]):
        raise KeyError("context" if role == "passage" else role)
    return keys[0]

"""Reads questions in the layout of SQuAD, CJRC or the original CMRC 2018, or from the rows of a table."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnFlags, named_for
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.nested import first_of, name_left_out, parsed

YES, NO = "YES", "NO"
_IDS, _ANSWERS = ("id", "query_id", "qid"), ("answers", "answer", "answer_text", "答案")
_STRUCTURE = {"data", "version", "paragraphs", "qas", "caseid", "domain", "answer_start", "is_impossible"}
_named_for = functools.lru_cache(named_for)  # Most questions have the same keys.


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    text: str  # Empty where this reference says that there is no answer.
    start: int | None = None  # As the file has it, which may be wrong.

    @property
    def is_yes_or_no(self) -> bool:
        return self.text in (YES, NO) and (self.start is None or self.start < 0)


@dataclasses.dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    passage: str
    answers: tuple[Answer, ...] | None = None  # None if the file does not give them, and () if there is none.
    domain: str | None = None  # Only CJRC has one.


def read_questions(file: DataFile, needs_answers: bool) -> list[Question]:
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
            raise UserError(f"{place}: has no {error} text. Use SQuAD's layout, or a table with a header.") from None
        except (OverflowError, ValueError):
            raise UserError(f'{place}: "answer_start" must be a number, one for each answer.') from None
        except (AttributeError, TypeError):
            raise UserError(f"{place}: its paragraphs, questions or answers are not in SQuAD's layout.") from None
    if not questions:
        raise UserError(f"{file}: holds no questions.")
    name_left_out(file, unread - {*_IDS, *_ANSWERS, *_STRUCTURE})
    return list(questions.values())


def _articles(file: DataFile) -> Iterator[tuple[str, Any]]:
    table = tables.read_table(file, ColumnFlags())
    for row in table.rows:
        if table.kind != "records":  # An empty cell is a missing field, and a cell may spell a list of answers.
            yield row.place, {name: parsed(c) if name == "answers" else c for name, c in row.fields.items() if c}
        elif isinstance(articles := row.fields.get("data"), list):
            yield from ((f"{file}: article {number}", article) for number, article in enumerate(articles, 1))
        else:
            yield row.place, row.fields


def _answers(entries: dict[str, Any]) -> tuple[Answer, ...] | None:
    listed = first_of(entries, _ANSWERS, [])
    if isinstance(listed, dict) and isinstance(listed["text"], list):  # A list of texts, and a list of their starts.
        starts = listed.get("answer_start") or [None] * len(listed["text"])
        return tuple(_answer(*answer) for answer in zip(listed["text"], starts, strict=True))
    if not isinstance(listed, list | dict):
        listed = {"text": listed, "answer_start": entries.get("answer_start")}
    answers = tuple(
        _answer(item["text"], item.get("answer_start")) if isinstance(item, dict) else _answer(item, None)
        for item in (listed if isinstance(listed, list) else [listed])
    )
    # An answer has the last word: CJRC's dev set gives some to questions that it calls impossible.
    is_impossible = str(entries.get("is_impossible")).lower() == "true" or any(item.start == -1 for item in answers)
    return () if is_impossible and not any(answer.text for answer in answers) else answers or None


def _answer(text: object, start: Any) -> Answer:
    if not isinstance(text, str | int | float):  # CMRC has some numbers.
        raise TypeError
    return Answer(str(text), None if start is None else int(float(start)))


def _key_of_text(entries: dict[str, Any], role: str) -> str:
    if not (keys := [key for key in _named_for(role, tuple(entries)) if isinstance(entries[key], str)]):
        raise KeyError("context" if role == "passage" else role)
    return keys[0]

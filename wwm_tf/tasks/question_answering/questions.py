"""Reads questions on passages: SQuAD's layout, CJRC's, CMRC 2018's original one, or one JSON object a question."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile

YES, NO = "YES", "NO"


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
    questions: dict[str, Question] = {}
    for place, article in _articles(file):
        try:
            for paragraph in article.get("paragraphs", [article]):
                passage = _text(paragraph, "context", "context_text")
                for entries in paragraph.get("qas", [paragraph]):
                    identifier = str(_first(entries, "id", "query_id", "qid", default=len(questions) + 1))
                    place = f"{place.partition(', question ')[0]}, question {identifier}"
                    if identifier in questions:
                        raise UserError(f"{place}: an earlier question has the same id.")
                    text, answers = _text(entries, "question", "query_text"), _answers(entries)
                    if answers is None and needs_answers:
                        raise UserError(f'{place}: has no answers, and does not say "is_impossible": true.')
                    domain = str(article.get("domain", "civil")) if "caseid" in article else None
                    questions[identifier] = Question(identifier, text, passage, answers, domain)
        except KeyError as error:
            raise UserError(f"{place}: has no {error} text. Is this file in SQuAD's layout?") from None
        except (AttributeError, OverflowError, TypeError, ValueError):
            raise UserError(f"{place}: its paragraphs, questions or answers are not in SQuAD's layout.") from None
    if not questions:
        raise UserError(f"{file}: holds no questions.")
    return list(questions.values())


def _articles(file: DataFile) -> Iterator[tuple[str, Any]]:
    for place, entries in file.json_objects(file.lines()):
        if isinstance(entries.get("data"), list):
            yield from ((f"{file}: article {number}", article) for number, article in enumerate(entries["data"], 1))
        else:
            yield place, entries


def _answers(entries: dict[str, Any]) -> tuple[Answer, ...] | None:
    listed = _first(entries, "answers", "answer", default=[])
    if isinstance(listed, dict) and isinstance(listed["text"], list):  # A list of texts, and a list of their starts.
        starts = listed.get("answer_start") or [None] * len(listed["text"])
        return tuple(map(_answer, listed["text"], starts))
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
    return Answer(str(text), None if start is None else int(start))


def _first(entries: dict[str, Any], *keys: str, default: object) -> Any:
    return next((entries[key] for key in keys if entries.get(key) is not None), default)


def _text(entries: dict[str, Any], *keys: str) -> str:
    if not isinstance(text := _first(entries, *keys, default=None), str):
        raise KeyError(keys[0])
    return text

"""Reads a whole file of questions, and finds which choice each answer means."""

import logging
import re
import unicodedata
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers.columns import canonical_label
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.tables import as_text
from wwm_tf.tasks.multiple_choice.layouts import NUMBERED_BLANK, each_question
from wwm_tf.tasks.multiple_choice.options import ANSWER_FORMATS
from wwm_tf.tasks.multiple_choice.question import Question

_MISSING = ("", "-1")  # Data sets on the Hugging Face hub hide a test set's answers as -1.
_PHRASES = {"text": "text", "letter": "letter", "index": "index from 0", "number": "number from 1"}

_log = logging.getLogger(__name__)


def read_questions(file: DataFile, answer_format: str | None, needs_answers: bool) -> list[Question]:
    file.check_size()
    questions = file.hold(each_question(file))
    if NUMBERED_BLANK.fullmatch(str(questions[0].id)) and questions[0].written_answer is None:
        _add_answers_beside(file, questions, needs_answers)
    written = [(question, as_text(question.written_answer)) for question in questions]
    if answered := [question for question, answer in written if answer not in _MISSING or answer in question.choices]:
        for question, answer in zip(answered, _answers(file, answered, answer_format), strict=True):
            question.answer = answer
    return questions


def _add_answers_beside(file: DataFile, questions: Sequence[Question], are_needed: bool) -> None:
    """CLUE's CHID has the answers of train.json in train_answer.json, by the names of the blanks."""
    beside = DataFile(re.sub(r"\.json(?=[.\w]*$)", "_answer.json", file.path))
    if beside.path != file.path and (are_needed or files.exists(beside.path)):
        _, answers = next(beside.json_values(beside.lines()))
        if not isinstance(answers, dict):
            raise UserError(f"{beside}: expected an object that maps each blank to the index of its idiom.")
        for question in questions:
            question.written_answer = answers.get(question.id)


def _answers(file: DataFile, questions: Sequence[Question], answer_format: str | None) -> Sequence[str | None]:
    """One format must fit the whole file. An answer that is a number in JSON is a position rather than a text."""
    readings = {
        name: [_choice(item, name) for item in questions]
        for name in ([answer_format] if answer_format else ANSWER_FORMATS)
    }
    if not (fitting := [name for name, answers in readings.items() if None not in answers]):
        nearest = min(readings, key=lambda name: readings[name].count(None))
        wrong = questions[readings[nearest].index(None)]
        raise UserError(
            f"{wrong.place}: the answer {wrong.written_answer!r:.40} is not the {_PHRASES[nearest]} of one of its "
            f"{len(wrong.choices)} choices. Fix the row, or pass --answer_format."
        )
    if len(fitting) > 1 and all(isinstance(question.written_answer, int) for question in questions):
        fitting = [name for name in fitting if name != "text"]
    chosen, *others = fitting
    if chosen == "text" and (rivals := [name for name in others if readings[name] != readings[chosen]]):
        raise UserError(
            f"{file}: each answer could be a choice's text or its {_PHRASES[rivals[0]]}. Pass --answer_format."
        )
    if chosen == "index" and others:
        _log.warning("%s: no answer is 0, but they are read as indexes from 0. See --answer_format.", file)
    elif chosen == "number":
        _log.info("%s: the answers count the choices from 1.", file)
    return readings[chosen]


def _choice(question: Question, answer_format: str) -> str | None:
    written = as_text(question.written_answer)
    if answer_format == "text":
        return written if written in question.choices else None
    if answer_format == "letter":
        letter = unicodedata.normalize("NFKC", written).lower()
        index = ord(letter) - ord("a") if re.fullmatch("[a-z]", letter) else -1
    else:
        number = canonical_label(written)
        index = int(number) - (answer_format == "number") if re.fullmatch(r"\d{1,4}", number) else -1
    return question.choices[index] if 0 <= index < len(question.choices) else None

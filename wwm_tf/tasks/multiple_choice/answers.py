"""Reads a whole file of questions, and finds which choice each answer means."""

import logging
import re
from collections.abc import Sequence

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.tables import as_text
from wwm_tf.tasks.multiple_choice.layouts import NUMBERED_BLANK, each_question, plain_key
from wwm_tf.tasks.multiple_choice.options import ANSWER_FORMATS
from wwm_tf.tasks.multiple_choice.question import Question

_MISSING = ("", "-1")  # Data sets on the Hugging Face hub hide a test set's answers as -1.
_KEY = "key"  # The format of answers that give the file's own name for a choice.
_PHRASES = {"text": "text", _KEY: "key", "letter": "letter", "index": "index from 0", "number": "number from 1"}
_FIRST_KEYS = {"letter": "a", "number": "1"}

_log = logging.getLogger(__name__)


def read_questions(
    file: DataFile, answer_format: str | None, needs_answers: bool, usual_format: str | None = None
) -> list[Question]:
    """`usual_format` is that of a file from the same source, such as the training file. It is used if it fits."""
    file.check_size()
    questions = file.hold(each_question(file))
    if NUMBERED_BLANK.fullmatch(str(questions[0].id)) and questions[0].written_answer is None:
        _add_answers_beside(file, questions, needs_answers)
        usual_format = usual_format or "index"
    written = [(question, as_text(question.written_answer)) for question in questions]
    if answered := [question for question, answer in written if answer not in _MISSING or answer in question.choices]:
        readings = _readings(answered, answer_format)
        if not needs_answers and len({answer for _, answer in written}) == 1:  # It is a placeholder in any format.
            usual_format = usual_format if usual_format in readings else next(iter(readings))
        chosen = _chosen_format(file, answered, readings, usual_format)
        for question, answer in zip(answered, readings[chosen], strict=True):
            question.answer, question.answer_format = answer, chosen
    return questions


def format_of(questions: Sequence[Question]) -> str | None:
    return next((question.answer_format for question in questions if question.answer_format), None)


def _add_answers_beside(file: DataFile, questions: Sequence[Question], are_needed: bool) -> None:
    """CLUE's CHID has the answers of train.json in train_answer.json, by the names of the blanks."""
    beside = DataFile(re.sub(r"\.json(?=[.\w]*$)", "_answer.json", file.path))
    if beside.path != file.path and (are_needed or files.exists(beside.path)):
        _, answers = next(beside.json_values(beside.lines()))
        if not isinstance(answers, dict):
            raise UserError(f"{beside}: expected an object that maps each blank to the index of its idiom.")
        for question in questions:
            question.written_answer = answers.get(question.id)


def _readings(questions: Sequence[Question], answer_format: str | None) -> dict[str, list[str | None]]:
    """Returns the right choices under each format that fits the whole file, the likeliest format first."""
    formats = [answer_format] if answer_format else list(_PHRASES)
    readings = {name: [_choice(item, name) for item in questions] for name in formats}
    if fitting := {name: answers for name, answers in readings.items() if None not in answers}:
        return fitting
    nearest = min(readings, key=lambda name: readings[name].count(None))
    wrong = questions[readings[nearest].index(None)]
    raise UserError(
        f"{wrong.place}: the answer {wrong.written_answer!r:.40} is not the {_PHRASES[nearest]} of one of its "
        f"{len(wrong.choices)} choices. Fix the row, or pass --answer_format."
    )


def _chosen_format(
    file: DataFile, questions: Sequence[Question], readings: dict[str, list[str | None]], usual: str | None
) -> str:
    """An answer that is a number in JSON is a position rather than a text, and a key wins over a position."""
    fitting = list(readings)
    if usual in readings:
        fitting = [usual, *(name for name in fitting if name == _KEY)]
    elif len(fitting) > 1 and all(isinstance(question.written_answer, int) for question in questions):
        fitting = [name for name in fitting if name != "text"]
    chosen, *others = fitting
    if chosen != _KEY and (rivals := [name for name in others if readings[name] != readings[chosen]]):
        raise UserError(
            f"{file}: each answer could be a choice's {_PHRASES[chosen]} or its {_PHRASES[rivals[0]]}. "
            f"Pass --answer_format with one of {', '.join(ANSWER_FORMATS)}."
        )
    if chosen == "number":
        _log.info("%s: the answers count the choices from 1.", file)
    return chosen


def _choice(question: Question, answer_format: str) -> str | None:
    if answer_format == "text":
        return written if (written := as_text(question.written_answer)) in question.choices else None
    key = plain_key(question.written_answer)
    if answer_format == _KEY or _FIRST_KEYS.get(answer_format) == min(question.keys, default=""):
        index = question.keys.index(key) if key in question.keys else -1
    elif answer_format == "letter":
        index = ord(key) - ord("a") if re.fullmatch("[a-z]", key) else -1
    else:
        index = int(key) - (answer_format == "number") if re.fullmatch(r"\d{1,4}", key) else -1
    return question.choices[index] if 0 <= index < len(question.choices) else None

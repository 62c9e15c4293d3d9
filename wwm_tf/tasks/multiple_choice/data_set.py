"""Reads the files of multiple choice, and scores and writes its predictions."""

import logging
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.results import Choice
from wwm_tf.tasks.multiple_choice.answers import format_of, read_questions
from wwm_tf.tasks.multiple_choice.head import ChoiceHead
from wwm_tf.tasks.multiple_choice.options import MultipleChoiceOptions
from wwm_tf.tasks.multiple_choice.processor import rows_of
from wwm_tf.tasks.multiple_choice.question import Question
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given

_log = logging.getLogger(__name__)


class ChoiceFiles(TaskFiles[Question, Choice, ChoiceHead, MultipleChoiceOptions]):
    deciding_metric = "eval_accuracy"
    _training_format: str | None = None  # A small dev file may not show whether its answers count from 0 or from 1.

    def read(self, file: DataFile, head: ChoiceHead | None, needs_labels: bool) -> list[Question]:
        questions = read_questions(file, self.options.answer_format, needs_labels, self._training_format)
        if head is None:
            self._training_format = format_of(questions)
        if needs_labels:
            return _usable(file, questions)
        positions = [question.choices.index(question.answer) for question in questions if question.answer]
        if len(positions) > 1 and len(set(positions)) == 1:
            _log.warning("%s: is not scored, because every answer is in the same place, like a placeholder.", file)
            for question in questions:
                question.answer = None
        elif 0 < len(positions) < len(questions):
            _log.warning(f"{file}: {len(questions) - len(positions):,} questions have no answer, and are not scored.")
        return questions

    def token_counts(self, examples: Sequence[Question], description: Description) -> Sequence[int]:
        if self.options.task_name:
            return ()
        encoded = rows_of(description.tokenizer(), examples, description.config.max_position_embeddings)
        return [max(len(row["input_ids"]) for row in rows) for rows, _ in encoded]

    def read_for_student(self, file: DataFile, head: ChoiceHead, needs_labels: bool) -> list[Question]:
        return self.read(file, None if needs_labels else head, needs_labels)  # So the dev file follows its format.

    def new_head(self, training: Sequence[Question], description: Description) -> ChoiceHead:
        return ChoiceHead()

    def stored_head(self, head: ChoiceHead) -> ChoiceHead:
        return head

    def score(self, examples: Sequence[Question], predictions: Sequence[Choice]) -> Scores | None:
        return _score(examples, [choice.text for choice in predictions])

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[Question]] | None:
        if not (isinstance(values[0], dict) and {"choices", "answer"} <= values[0].keys()):
            return None
        check_given(MultipleChoiceOptions, predicted, given)
        questions = read_questions(truth, given.get("answer_format"), True)
        found = _predicted(predicted, values, format_of(questions))
        check_aligned(truth, predicted, questions, found)
        for question, guess in zip(questions, found, strict=True):
            if (question.passage, question.choices) != (guess.passage, guess.choices):
                raise UserError(f"{guess.place}: its context and choices are not those of {question.place}.")
        _usable(truth, questions)  # It counts the questions that are left out, and refuses if all are.
        scores = _score(questions, [guess.answer for guess in found])
        assert scores
        return scores, questions

    def prediction_files(
        self, examples: Sequence[Question], predictions: Sequence[Choice], head: ChoiceHead
    ) -> Mapping[str, Iterable[str]]:
        return {"predictions.jsonl": map(_json_line, examples, predictions)}


def _predicted(file: DataFile, values: list[Any], usual_format: str | None) -> list[Question]:
    """Our own predictions have an "index", and their answers are texts even if they look like numbers."""
    return read_questions(file, "text" if "index" in values[0] else None, False, usual_format)


def _usable(file: DataFile, questions: Sequence[Question]) -> list[Question]:
    lacking = [question for question in questions if question.is_empty or not question.answer]
    if len(lacking) == len(questions):
        raise UserError(f'{file}: no row has both an "answer" and a "question" or "context".')
    if lacking:
        _log.warning(
            f"{file}: {len(lacking):,} of {len(questions):,} questions lack a text or an answer, and are left out. "
            f"The first is {lacking[0].place}."
        )
    return [question for question in questions if question.answer and not question.is_empty]


def _score(questions: Sequence[Question], answers: Sequence[str | None]) -> Scores | None:
    both = zip(questions, answers, strict=True)
    if not (scored := [(question, answer) for question, answer in both if question.answer and not question.is_empty]):
        return None
    accuracy = statistics.fmean(question.answer == answer for question, answer in scored)
    chance = statistics.fmean(1 / len(set(question.choices)) for question, _ in scored)
    report = f"accuracy {accuracy:.4f} on {len(scored):,} questions, where guessing would give {chance:.4f}\n"
    return Scores({"eval_accuracy": accuracy}, report)


def _json_line(question: Question, choice: Choice) -> str:
    given = {} if question.id is None else {"id": question.id}
    given |= {"question": question.text, "context": question.passage, "choices": question.choices}
    rounded = [round(probability, 6) for probability in choice.probabilities]
    result = {"answer": choice.text, "index": choice.index, "probability": max(rounded), "probabilities": rounded}
    return as_json(given | (dict.fromkeys(result) if question.is_empty else result))

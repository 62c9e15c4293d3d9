"""Reads questions, chooses the kinds of answers that a model may give, and scores and writes its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.question_answering import metrics, presets
from wwm_tf.tasks.question_answering.answers import AnswerFinder, Ranking
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.options import QuestionAnsweringOptions
from wwm_tf.tasks.question_answering.processor import QuestionProcessor
from wwm_tf.tasks.question_answering.questions import Question, read_questions
from wwm_tf.tasks.question_answering.windows import locate
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.task_files import TaskFiles, check_given

_log = logging.getLogger(__name__)


class QuestionFiles(TaskFiles[Question, Ranking, AnswerHeadConfig, QuestionAnsweringOptions]):
    deciding_metric = "f1"

    def read(self, file: DataFile, head: AnswerHeadConfig | None, needs_labels: bool) -> list[Question]:
        questions = read_questions(file, needs_labels)
        if head and _has_answers(questions):
            _log.info(
                "%s is scored by the metric of %s, because %s.",
                file,
                *metrics.choose(questions, self.options.task_name),
            )
        if self.options.verbose_logging and _has_answers(questions):
            for question in (question for question in questions if not locate(question)):
                _log.info("%s: no answer to %s is in its passage.", file, question.id)
        return questions

    def new_head(self, training: Sequence[Question], description: Description) -> AnswerHeadConfig:
        answers = [answer for answer in map(locate, training) if answer]
        metric, _ = metrics.choose(training, self.options.task_name)
        head = AnswerHeadConfig(
            may_abstain=any(not answer.text for answer in answers),
            says_yes_or_no=any(answer.is_yes_or_no for answer in answers),
            max_answer_length=presets.MAX_ANSWER_LENGTHS[metric],
        )
        return self.stored_head(head)

    def stored_head(self, head: AnswerHeadConfig) -> AnswerHeadConfig:
        threshold = self.options.null_score_diff_threshold
        may_abstain = (
            head.may_abstain if self.options.version_2_with_negative is None else self.options.version_2_with_negative
        )
        if threshold and not may_abstain:
            raise UserError(
                "--null_score_diff_threshold would do nothing, because this model always gives an answer. "
                "Leave the flag out, or pass --version_2_with_negative."
            )
        return AnswerHeadConfig(
            may_abstain,
            head.says_yes_or_no,
            self.options.doc_stride or head.doc_stride,
            self.options.max_query_length or head.max_query_length,
            self.options.max_answer_length or head.max_answer_length,
            head.null_score_diff_threshold if threshold is None else float(threshold),
        )

    def saved_after_scoring(self, saved: AnswerHeadConfig, used: AnswerHeadConfig) -> AnswerHeadConfig:
        """The threshold is tuned on dev data after training, and the served model must give the scored answers."""
        if self.options.null_score_diff_threshold is None:
            return saved
        return dataclasses.replace(
            saved, may_abstain=used.may_abstain, null_score_diff_threshold=used.null_score_diff_threshold
        )

    def configure(self, processor: QuestionProcessor) -> None:
        finder = AnswerFinder.of(processor.head, self.options.task_name)
        processor.finder = dataclasses.replace(finder, n_best_size=self.options.n_best_size)

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[Question]] | None:
        try:
            (content,) = values
            pairs = content.items() if isinstance(content, dict) else ((item["id"], item["answer"]) for item in content)
            answers = {str(name): answer for name, answer in pairs}
            if "text" in answers or not all(isinstance(answer, str | int | float) for answer in answers.values()):
                raise TypeError
        except (KeyError, TypeError, ValueError):
            return None
        check_given(QuestionAnsweringOptions, predicted, given)
        questions = read_questions(truth, needs_answers=True)
        if missing := [question.id for question in questions if question.id not in answers]:
            if len(missing) == len(questions):
                raise UserError(f"{predicted}: answers none of the questions of {truth}, such as {missing[0]}.")
            _log.warning(f"{len(missing):,} questions have no prediction, and score zero. The first is {missing[0]}.")
        metric, reason = metrics.choose(questions, given.get("task_name"))
        # A warning only so that it goes to standard error, and standard output is the official report alone.
        _log.warning("Scored by the metric of %s, because %s.", metric, reason)
        return metrics.score(
            metric, questions, {name: str(answer) for name, answer in answers.items()}, predicted.path
        ), questions

    def score(self, examples: Sequence[Question], predictions: Sequence[Ranking]) -> Scores | None:
        if not _has_answers(examples):
            return None
        return metrics.score(
            metrics.choose(examples, self.options.task_name)[0], examples, _answers(examples, predictions)
        )

    def prediction_files(
        self, examples: Sequence[Question], predictions: Sequence[Ranking], head: AnswerHeadConfig
    ) -> Mapping[str, str]:
        readings = {question.id: reading for question, reading in zip(examples, predictions, strict=True)}
        answers = _answers(examples, predictions)
        contents: dict[str, object] = {
            "predictions.json": answers,
            "nbest_predictions.json": {name: _n_best(reading) for name, reading in readings.items()},
        }
        if head.may_abstain:
            contents["null_odds.json"] = {name: reading.null_odds for name, reading in readings.items()}
        if metrics.choose(examples, self.options.task_name)[0] == "cjrc":
            contents["result.json"] = [{"id": name, "answer": answer} for name, answer in answers.items()]
        return {name: as_json(content, indent=4) for name, content in contents.items()}


def _has_answers(questions: Sequence[Question]) -> bool:
    return all(question.answers is not None for question in questions)


def _answers(questions: Sequence[Question], readings: Sequence[Ranking]) -> dict[str, str]:
    return {question.id: reading.answer.text for question, reading in zip(questions, readings, strict=True)}


def _n_best(reading: Ranking) -> list[dict[str, object]]:
    return [
        {"text": item.text, "probability": probability, "start_logit": item.start_logit, "end_logit": item.end_logit}
        for item, probability in zip(reading.best, reading.probabilities, strict=True)
    ]

"""Reads questions, chooses the kinds of answers that a model may give, and scores and writes its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.question_answering import metrics
from wwm_tf.tasks.question_answering.answers import AnswerFinder, Ranking
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.options import MAX_ANSWER_LENGTHS, QuestionAnsweringOptions
from wwm_tf.tasks.question_answering.processor import QuestionProcessor
from wwm_tf.tasks.question_answering.questions import Question, read_questions
from wwm_tf.tasks.question_answering.windows import locate
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.task_files import TaskFiles, check_given

_HEAD_OPTIONS = ("doc_stride", "max_query_length", "max_answer_length", "null_score_diff_threshold")

_log = logging.getLogger(__name__)


class QuestionFiles(TaskFiles[Question, Ranking, AnswerHeadConfig, QuestionAnsweringOptions]):
    deciding_metric = "f1"

    def read(self, file: DataFile, head: AnswerHeadConfig | None, needs_labels: bool) -> list[Question]:
        questions = read_questions(file, needs_labels)
        if head and _has_answers(questions):
            metric, reason = metrics.choose(questions, self.options.task_name)
            _log.info("%s is scored by the metric of %s, because %s.", file, metric, reason)
        if self.options.verbose_logging and _has_answers(questions):
            for question in (question for question in questions if not locate(question)):
                _log.info("%s: no answer to %s is in its passage.", file, question.id)
        return questions

    def new_head(self, training: Sequence[Question], description: Description) -> AnswerHeadConfig:
        answers = [answer for answer in map(locate, training) if answer]
        may_abstain, says_yes_or_no = any(not one.text for one in answers), any(one.is_yes_or_no for one in answers)
        longest = MAX_ANSWER_LENGTHS[self._metric(training)]
        return self.stored_head(AnswerHeadConfig(may_abstain, says_yes_or_no, max_answer_length=longest))

    def stored_head(self, head: AnswerHeadConfig) -> AnswerHeadConfig:
        given = {name: getattr(self.options, name) for name in _HEAD_OPTIONS}
        given["may_abstain"] = self.options.version_2_with_negative
        head = dataclasses.replace(head, **{name: value for name, value in given.items() if value is not None})
        if self.options.null_score_diff_threshold and not head.may_abstain:
            raise UserError(
                "--null_score_diff_threshold has no effect, because this model always gives an answer. "
                "Leave the flag out, or pass --version_2_with_negative."
            )
        return head

    def saved_after_scoring(self, saved: AnswerHeadConfig, used: AnswerHeadConfig) -> AnswerHeadConfig:
        """The threshold is tuned on dev data after training, and the served model must give the scored answers."""
        if (threshold := self.options.null_score_diff_threshold) is None:
            return saved
        return dataclasses.replace(saved, may_abstain=used.may_abstain, null_score_diff_threshold=threshold)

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
        # As a warning, it goes to standard error, and standard output holds only the official report.
        _log.warning("Scored by the metric of %s, because %s.", metric, reason)
        texts = {name: str(answer) for name, answer in answers.items()}
        return metrics.score(metric, questions, texts, predicted.path), questions

    def score(self, examples: Sequence[Question], predictions: Sequence[Ranking]) -> Scores | None:
        answers = {question.id: ranking.answer.text for question, ranking in zip(examples, predictions, strict=True)}
        return metrics.score(self._metric(examples), examples, answers) if _has_answers(examples) else None

    def prediction_files(
        self, examples: Sequence[Question], predictions: Sequence[Ranking], head: AnswerHeadConfig
    ) -> Mapping[str, str]:
        rankings = {question.id: ranking for question, ranking in zip(examples, predictions, strict=True)}
        answers = {name: ranking.answer.text for name, ranking in rankings.items()}
        n_best = {name: _n_best(ranking) for name, ranking in rankings.items()}
        contents: dict[str, object] = {"predictions.json": answers, "nbest_predictions.json": n_best}
        if head.may_abstain:
            contents["null_odds.json"] = {name: ranking.null_odds for name, ranking in rankings.items()}
        if self._metric(examples) == "cjrc":
            contents["result.json"] = [{"id": name, "answer": answer} for name, answer in answers.items()]
        return {name: as_json(content, indent=4) for name, content in contents.items()}

    def _metric(self, questions: Sequence[Question]) -> str:
        return metrics.choose(questions, self.options.task_name)[0]


def _has_answers(questions: Sequence[Question]) -> bool:
    return all(question.answers is not None for question in questions)


def _n_best(ranking: Ranking) -> list[dict[str, object]]:
    return [
        {"text": item.text, "probability": probability, "start_logit": item.start_logit, "end_logit": item.end_logit}
        for item, probability in zip(ranking.best, ranking.probabilities, strict=True)
    ]

"""A reader's files: what its answers may be, its scores and its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import ReaderConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.fine_tuning.recipe import Recipe
from wwm_tf.tasks.fine_tuning.scores import Scores, as_json
from wwm_tf.tasks.fine_tuning.task import DataSet
from wwm_tf.tasks.question_answering import metrics, presets
from wwm_tf.tasks.question_answering.answers import AnswerFinder, Reading
from wwm_tf.tasks.question_answering.questions import Question, read_questions
from wwm_tf.tasks.question_answering.task import ReadingTask
from wwm_tf.tasks.question_answering.windows import locate

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ReadingData(DataSet[Question, Reading, ReaderConfig]):
    """Each field is the flag of the same name."""

    head_type = ReaderConfig
    deciding_metric = "f1"

    task_name: str | None
    doc_stride: int | None
    max_query_length: int | None
    max_answer_length: int | None
    n_best_size: int
    version_2_with_negative: bool | None
    null_score_diff_threshold: float | None
    verbose_logging: bool

    def recipe(self, description: Description) -> Recipe:
        return presets.PRESETS.get(self.task_name or "", presets.OWN_DATA)

    def read(self, file: DataFile, head: ReaderConfig | None, needs_labels: bool) -> list[Question]:
        questions = read_questions(file, needs_labels)
        if head and _has_answers(questions):
            _log.info("%s is scored by the metric of %s, because %s.", file, *metrics.choose(questions, self.task_name))
        if self.verbose_logging and _has_answers(questions):
            for question in (question for question in questions if not locate(question)):
                _log.info("%s: no answer to %s is in its passage.", file, question.id)
        return questions

    def new_head(self, training: Sequence[Question], description: Description) -> ReaderConfig:
        answers = [answer for answer in map(locate, training) if answer]
        metric, _ = metrics.choose(training, self.task_name)
        head = ReaderConfig(
            may_abstain=any(not answer.text for answer in answers),
            says_yes_or_no=any(answer.is_yes_or_no for answer in answers),
            max_answer_length=presets.MAX_ANSWER_LENGTHS[metric],
        )
        return self.stored_head(head)

    def stored_head(self, head: ReaderConfig) -> ReaderConfig:
        threshold = self.null_score_diff_threshold
        may_abstain = head.may_abstain if self.version_2_with_negative is None else self.version_2_with_negative
        if threshold and not may_abstain:
            raise UserError(
                "--null_score_diff_threshold would do nothing, because this reader always gives an answer. "
                "Leave the flag out, or pass --version_2_with_negative."
            )
        return ReaderConfig(
            may_abstain,
            head.says_yes_or_no,
            self.doc_stride or head.doc_stride,
            self.max_query_length or head.max_query_length,
            self.max_answer_length or head.max_answer_length,
            head.null_score_diff_threshold if threshold is None else float(threshold),
        )

    def saved_after_scoring(self, saved: ReaderConfig, used: ReaderConfig) -> ReaderConfig:
        """The threshold is tuned on dev data after training, and the served model must give the scored answers."""
        if self.null_score_diff_threshold is None:
            return saved
        return dataclasses.replace(
            saved, may_abstain=used.may_abstain, null_score_diff_threshold=used.null_score_diff_threshold
        )

    def task(self, description: Description, head: ReaderConfig, execution: Execution) -> ReadingTask:
        finder = dataclasses.replace(AnswerFinder.of(head, self.task_name), n_best_size=self.n_best_size)
        return ReadingTask(description, head, finder, execution)

    def score(self, examples: Sequence[Question], predictions: Sequence[Reading]) -> Scores | None:
        if not _has_answers(examples):
            return None
        return metrics.score(metrics.choose(examples, self.task_name)[0], examples, _answers(examples, predictions))

    def prediction_files(
        self, examples: Sequence[Question], predictions: Sequence[Reading], head: ReaderConfig
    ) -> Mapping[str, str]:
        readings = {question.id: reading for question, reading in zip(examples, predictions, strict=True)}
        answers = _answers(examples, predictions)
        contents: dict[str, object] = {
            "predictions.json": answers,
            "nbest_predictions.json": {name: _n_best(reading) for name, reading in readings.items()},
        }
        if head.may_abstain:
            contents["null_odds.json"] = {name: reading.null_odds for name, reading in readings.items()}
        if metrics.choose(examples, self.task_name)[0] == "cjrc":
            contents["result.json"] = [{"id": name, "answer": answer} for name, answer in answers.items()]
        return {name: as_json(content, indent=4) for name, content in contents.items()}


def _has_answers(questions: Sequence[Question]) -> bool:
    return all(question.answers is not None for question in questions)


def _answers(questions: Sequence[Question], readings: Sequence[Reading]) -> dict[str, str]:
    return {question.id: reading.answer.text for question, reading in zip(questions, readings, strict=True)}


def _n_best(reading: Reading) -> list[dict[str, object]]:
    return [
        {"text": item.text, "probability": probability, "start_logit": item.start_logit, "end_logit": item.end_logit}
        for item, probability in zip(reading.best, reading.probabilities, strict=True)
    ]

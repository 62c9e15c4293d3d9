"""Encodes questions with windows of their passages, and turns the model's scores into answers."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wwm_tf import results
from wwm_tf.checkpoints.description import Description
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.processor import Decoder, Processor
from wwm_tf.tasks.question_answering.answers import AnswerFinder, Ranking
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer
from wwm_tf.tasks.question_answering.windows import Window, locate, windows_of
from wwm_tf.text import inputs

_log = logging.getLogger(__name__)


class QuestionProcessor(Processor[Question, Ranking, AnswerHeadConfig]):
    may_join_words = False  # An answer may begin or end inside a word.
    takes_pairs = True
    text_keys, result_keys = ("question",), ("answer", "start", "end", "probability")

    def __init__(self, description: Description, read_weight: Callable[[str], np.ndarray]) -> None:
        super().__init__(description, read_weight)
        description.check_takes_pairs()
        self.finder = AnswerFinder.of(self.head)

    def example(self, text: str, second_text: str = "") -> Question:
        return Question("", text, second_text)

    def result(self, example: Question, prediction: Ranking) -> results.Answer:
        best = prediction.answer
        end = None if best.start is None else best.start + len(best.text)
        return results.Answer(best.text, best.start, end, prediction.probabilities[prediction.best.index(best)])

    def encode(self, examples: Sequence[Question], for_training: bool = False) -> tuple[Rows, Decoder[Ranking]]:
        located = list(map(locate, examples))
        if for_training:
            _report_misplaced(examples, located)
            examples = [question for question, answer in zip(examples, located, strict=True) if answer]
            located = [answer for answer in located if answer]
        windows = list(windows_of(examples, self.tokenizer, self.max_length, self.head))
        rows = Rows(self._row(window, answer) for own, answer in zip(windows, located, strict=True) for window in own)

        def decode(outputs: Sequence[Outputs]) -> list[Ranking]:
            scores, pairs = (row["scores"] for row in outputs), zip(examples, windows, strict=True)
            return [self.finder.read(question.passage, own, [next(scores) for _ in own]) for question, own in pairs]

        return rows, decode

    def _row(self, window: Window, answer: ReferenceAnswer | None) -> dict[str, Any]:
        if answer and answer.is_yes_or_no and not self.head.says_yes_or_no:
            answer = None
        start, end = window.target(answer) if answer else (0, 0)
        row = inputs.joined(self.tokenizer.vocabulary, window.question, window.passage)
        return {**row, "start_positions": start, "end_positions": end, "has_target": answer is not None}


def _report_misplaced(questions: Sequence[Question], located: Sequence[ReferenceAnswer | None]) -> None:
    moved, lost = 0, []
    for question, answer in zip(questions, located, strict=True):
        if not answer:
            lost.append(question.id)
        elif answer.start is not None:
            moved += not any(given.start in (None, answer.start) for given in question.answers or ())
    if moved:
        _log.info(f"{moved:,} answers are not at their answer_start, and were moved to the nearest match.")
    if lost:
        _log.warning(f"{len(lost):,} questions are not trained on, such as {lost[0]}: no answer is in the passage.")

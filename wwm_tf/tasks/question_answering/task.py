"""A reader's rows, loss and answers."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, is_among
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import ReaderConfig
from wwm_tf.runtime.predictor import Outputs
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.task import Decoder, FineTuningTask
from wwm_tf.tasks.question_answering.answers import AnswerFinder, Reading
from wwm_tf.tasks.question_answering.questions import Answer, Question
from wwm_tf.tasks.question_answering.windows import Window, locate, windows_of
from wwm_tf.text import inputs

_RULED_OUT = -10000.0

_log = logging.getLogger(__name__)


class ReadingTask(FineTuningTask[Question, Reading]):
    may_join_words = False  # An answer may begin or end inside one.

    def __init__(
        self, description: Description, head: ReaderConfig, finder: AnswerFinder, execution: Execution = PLAIN
    ) -> None:
        super().__init__(description, head, execution)
        description.check_takes_pairs()
        self._head = head
        self._finder = finder
        self._marker_ids = description.marker_ids

    def encode(self, examples: Sequence[Question], for_training: bool = False) -> tuple[Rows, Decoder[Reading]]:
        located = list(map(locate, examples))
        if for_training:
            _report_misplaced(examples, located)
            examples = [question for question, answer in zip(examples, located, strict=True) if answer]
            located = [answer for answer in located if answer]
        windows = list(windows_of(examples, self.tokenizer, self.max_length, self._head))
        rows = Rows(self._row(window, answer) for own, answer in zip(windows, located, strict=True) for window in own)
        return rows, functools.partial(self._decode, examples, windows)

    def row_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(batch["has_target"], tf.float32)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        scores, positions = self._scores(batch, keys), tf.stack([batch["start_positions"], batch["end_positions"]], 1)
        targets = tf.one_hot(positions, tf.shape(scores)[1], axis=1)
        return {"loss": -tf.reduce_sum(targets * scores, axis=[1, 2]) / 2 * self.row_weights(batch), "scores": scores}

    def predictions(self, batch: Batch) -> Batch:
        return {"scores": self._scores(batch, None)}

    def _scores(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        """The log-probabilities of starts and of ends, [batch, length, 2]."""
        logits = self.model(batch, keys)
        position = tf.range(tf.shape(logits)[1])
        # The passage lies between the two [SEP], and those say yes and no.
        ends = tf.reduce_sum(batch["input_mask"], axis=1, keepdims=True)
        starts = ends - tf.reduce_sum(batch["segment_ids"], axis=1, keepdims=True)
        margin = int(self._head.says_yes_or_no)
        is_allowed = (position == 0) | ((position >= starts - margin) & (position < ends - 1 + margin))
        if self._marker_ids:
            is_allowed &= ~is_among(batch["input_ids"], self._marker_ids)
        return tf.nn.log_softmax(tf.where(tf.expand_dims(is_allowed, 2), logits, _RULED_OUT), axis=1)

    def _row(self, window: Window, answer: Answer | None) -> dict[str, Any]:
        if answer and answer.is_yes_or_no and not self._head.says_yes_or_no:
            answer = None
        start, end = window.target(answer) if answer else (0, 0)
        row = inputs.joined(self.tokenizer.vocabulary, window.question, window.passage)
        return {**row, "start_positions": start, "end_positions": end, "has_target": answer is not None}

    def _decode(
        self, questions: Sequence[Question], windows: Sequence[list[Window]], outputs: Sequence[Outputs]
    ) -> list[Reading]:
        rows = iter(outputs)
        return [
            self._finder.read(question.passage, own, [next(rows)["scores"] for _ in own])
            for question, own in zip(questions, windows, strict=True)
        ]


def _report_misplaced(questions: Sequence[Question], located: Sequence[Answer | None]) -> None:
    moved = sum(
        answer is not None
        and answer.start is not None
        and not any(given.start in (None, answer.start) for given in question.answers or ())
        for question, answer in zip(questions, located, strict=True)
    )
    if moved:
        _log.info(f"{moved:,} answers are not at their answer_start, and were moved to the nearest match.")
    if missing := [question.id for question, answer in zip(questions, located, strict=True) if not answer]:
        _log.warning(
            f"{len(missing):,} questions are not trained on: their answers are not in the passage. "
            f"The first is {missing[0]}."
        )

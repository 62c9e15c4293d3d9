"""Compares the script in a question-answering model's bundle with the model."""

from collections.abc import Iterator
from typing import Any

from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close


class AnswerCheck(PipelineCheck):
    pipeline, summary = "answer.py:QuestionAnswerer", "token ids, hidden states and, through answer.py, answers"

    def inputs(self) -> list[Any]:
        return [["小林在哪里？", passage] for passage in (SAMPLE_TEXTS[0], self.overlong())]

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        ours = self.predict(*item)
        yield results[0]["answer"] in [other.text for other in ours.best if are_close(other.score, ours.answer.score)]
        yield are_close(ours.answer.score, results[0]["score"])

"""Compares the script in a multiple-choice model's bundle with the model."""

from collections.abc import Iterator
from typing import Any

from wwm_tf.tasks.multiple_choice.question import BLANK
from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close


class ChoiceCheck(PipelineCheck):
    pipeline, summary = "choose.py:Chooser", "token ids, hidden states and, through choose.py, probabilities"

    def inputs(self) -> list[Any]:
        choices, long = ["杭州", "在Blue Lab", "很好吃"], self.overlong()
        asked = [("小林在哪里？", SAMPLE_TEXTS[0]), (long, long), ("", long + BLANK + long), (SAMPLE_TEXTS[1], "")]
        return [[question, choices, context] for question, context in asked]

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        question, choices, context = item
        rows, decode = self.processor.encode([self.processor.example(question, context, choices)])
        yield are_close(decode(self.run(rows))[0].probabilities, results[0]["probabilities"])

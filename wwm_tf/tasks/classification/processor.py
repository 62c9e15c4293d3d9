"""Encodes texts for a classifier, and turns its outputs into labels or scores."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.readers.columns import Expected
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.problem import Guess
from wwm_tf.tasks.classification.problems import PROBLEMS
from wwm_tf.tasks.processor import Decoder, Processor
from wwm_tf.text import inputs

_EXAMPLES_AT_ONCE = 4096


class ClassificationProcessor(Processor[LabelledText, Guess, ClassifierConfig]):
    def __init__(self, description: Description, read_weight: Callable[[str], np.ndarray]) -> None:
        super().__init__(description, read_weight)
        self.takes_pairs, self.classes = self.head.takes_pairs, self.head.labels
        self._problem = PROBLEMS[self.head.problem_type]
        self.result_keys = self._problem.result_keys

    @property
    def expected(self) -> Expected:
        return dataclasses.replace(super().expected, are_scores=self._problem.reads_scores, layout=self.head.layout)

    def example(self, text: str, second_text: str = "") -> LabelledText:
        return LabelledText(text, second_text)

    def result(self, example: LabelledText, prediction: Guess) -> Any:
        return self._problem.result(self.head, prediction)

    def encode(self, examples: Sequence[LabelledText], for_training: bool = False) -> tuple[Rows, Decoder[Guess]]:
        def decode(outputs: Sequence[Outputs]) -> list[Guess]:
            arrays = (row[self._problem.output_name] for row in outputs)
            return [Guess(self._problem.decide(self.head, array), array) for array in arrays]

        return Rows(self._rows(examples)), decode

    def _rows(self, examples: Sequence[LabelledText]) -> Iterator[dict[str, Any]]:
        if any(example.text_b for example in examples):
            self.description.check_takes_pairs()
        cut = 0
        for group in itertools.batched(examples, _EXAMPLES_AT_ONCE):
            pairs = [(example.text, example.text_b or "") for example in group]
            fitted = inputs.fitted_pairs(self.tokenizer, pairs, self.max_length, self.head.pair_truncation)
            for example, (row, was_cut) in zip(group, fitted, strict=True):
                cut += was_cut
                yield row | self._problem.targets(self.head, example.label)
        self.report_truncation(cut, len(examples), examples[0].origin if examples else "")

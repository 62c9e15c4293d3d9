"""Encodes texts for a classifier, and turns its probabilities into labels."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Classification
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.processor import Decoder, Processor
from wwm_tf.text import inputs

_EXAMPLES_AT_ONCE = 4096
_NOTABLE_SHARE = 0.05

_log = logging.getLogger(__name__)


class Guess(NamedTuple):
    label: str
    probabilities: np.ndarray  # [labels]. A dictionary would take twenty times as much memory.


class ClassificationProcessor(Processor[LabelledText, Guess, ClassifierConfig]):
    result_keys = ("label", "probability", "probabilities")

    def __init__(self, description: Description, read_weight: Callable[[str], np.ndarray]) -> None:
        super().__init__(description, read_weight)
        self.takes_pairs, self.classes = self.head.takes_pairs, self.head.labels

    def example(self, text: str, second_text: str = "") -> LabelledText:
        return LabelledText(text, second_text)

    def result(self, example: LabelledText, prediction: Guess) -> Classification:
        by_label = dict(zip(self.head.labels, prediction.probabilities.tolist(), strict=True))
        return Classification(prediction.label, by_label[prediction.label], by_label)

    def encode(self, examples: Sequence[LabelledText], for_training: bool = False) -> tuple[Rows, Decoder[Guess]]:
        def decode(outputs: Sequence[Outputs]) -> list[Guess]:
            return [Guess(self.head.labels[row["probabilities"].argmax()], row["probabilities"]) for row in outputs]

        return Rows(self._rows(examples)), decode

    def _rows(self, examples: Sequence[LabelledText]) -> Iterator[dict[str, Any]]:
        if any(example.text_b for example in examples):
            self.description.check_takes_pairs()
        label_ids, cut = {label: index for index, label in enumerate(self.head.labels)}, 0
        for group in itertools.batched(examples, _EXAMPLES_AT_ONCE):
            pairs = [(example.text, example.text_b or "") for example in group]
            fitted = inputs.fitted_pairs(self.tokenizer, pairs, self.max_length, self.head.pair_truncation)
            for example, (row, was_cut) in zip(group, fitted, strict=True):
                cut += was_cut
                yield {**row, "label_ids": label_ids.get(example.label or "", 0)}
        if cut:
            origin = f"{examples[0].origin}: " if examples[0].origin else ""
            _log.log(
                logging.WARNING if cut > _NOTABLE_SHARE * len(examples) else logging.INFO,
                f"{origin}{cut:,} of {len(examples):,} examples ({cut / len(examples):.0%}) are longer than "
                f"--max_seq_length={self.max_length} tokens, so they are truncated.",
            )

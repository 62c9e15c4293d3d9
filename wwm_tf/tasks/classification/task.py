"""A classifier's rows, loss and probabilities."""

import abc
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import ClassifierConfig
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Classification
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.task import Decoder, FineTuningTask
from wwm_tf.text import inputs

_EXAMPLES_AT_ONCE = 4096
_NOTABLE_SHARE = 0.05

_log = logging.getLogger(__name__)


class Guess(NamedTuple):
    label: str
    probabilities: np.ndarray  # [labels]. A dictionary for each example would take twenty times the memory.


class _Classifier[Prediction](FineTuningTask[LabelledText, Prediction]):
    def __init__(self, description: Description, head: ClassifierConfig, execution: Execution = PLAIN) -> None:
        super().__init__(description, head, execution)
        self._head = head
        self._description = description

    def encode(self, examples: Sequence[LabelledText], for_training: bool = False) -> tuple[Rows, Decoder[Prediction]]:
        return Rows(self._rows(examples)), lambda outputs: [self._decode(row["probabilities"]) for row in outputs]

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        logits = self.model(batch, keys)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label_ids"], logits)
        return {"loss": losses * self.row_weights(batch), "probabilities": tf.nn.softmax(logits)}

    def predictions(self, batch: Batch) -> Batch:
        return {"probabilities": tf.nn.softmax(self.model(batch))}

    def _rows(self, examples: Sequence[LabelledText]) -> Iterator[dict[str, Any]]:
        if any(example.text_b for example in examples):
            self._description.check_takes_pairs()
        label_ids, cut = {label: index for index, label in enumerate(self._head.labels)}, 0
        for group in itertools.batched(examples, _EXAMPLES_AT_ONCE):
            pairs = [(example.text, example.text_b or "") for example in group]
            fitted = inputs.fitted_pairs(self.tokenizer, pairs, self.max_length, self._head.pair_truncation)
            for example, (row, was_cut) in zip(group, fitted, strict=True):
                cut += was_cut
                yield {**row, "label_ids": label_ids.get(example.label or "", 0)}
        if cut:
            origin = f"{examples[0].origin}: " if examples[0].origin else ""
            _log.log(
                logging.WARNING if cut > _NOTABLE_SHARE * len(examples) else logging.INFO,
                f"{origin}{cut:,} of {len(examples):,} examples ({cut / len(examples):.0%}) are longer than "
                f"--max_seq_length={self.max_length} tokens, so their ends are cut off.",
            )

    @abc.abstractmethod
    def _decode(self, probabilities: np.ndarray) -> Prediction: ...


class ClassificationTask(_Classifier[Classification]):
    """Gives the results that a loaded model returns."""

    def _decode(self, probabilities: np.ndarray) -> Classification:
        by_label = dict(zip(self._head.labels, probabilities.tolist(), strict=True))
        return Classification(best := self._head.labels[probabilities.argmax()], by_label[best], by_label)


class FileClassificationTask(_Classifier[Guess]):
    """Gives compact results, because those of a whole file are held at once."""

    def _decode(self, probabilities: np.ndarray) -> Guess:
        return Guess(self._head.labels[probabilities.argmax()], probabilities)

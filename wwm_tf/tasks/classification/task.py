"""A classifier's rows, loss and probabilities."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import ClassifierConfig
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Classification
from wwm_tf.runtime.predictor import Outputs
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.task import Decoder, FineTuningTask
from wwm_tf.text import inputs

_log = logging.getLogger(__name__)


class ClassificationTask(FineTuningTask[LabelledText, Classification]):
    def __init__(self, description: Description, head: ClassifierConfig, execution: Execution = PLAIN) -> None:
        super().__init__(description, head, execution)
        self._labels = head.labels
        self._description = description

    def encode(
        self, examples: Sequence[LabelledText], for_training: bool = False
    ) -> tuple[Rows, Decoder[Classification]]:
        return Rows(self._rows(examples)), self._decode

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        logits = self.model(batch, keys)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label_ids"], logits)
        return {"loss": losses * self.row_weights(batch), "probabilities": tf.nn.softmax(logits)}

    def predictions(self, batch: Batch) -> Batch:
        return {"probabilities": tf.nn.softmax(self.model(batch))}

    def _rows(self, examples: Sequence[LabelledText]) -> Iterator[dict[str, Any]]:
        if any(example.text_b for example in examples):
            self._description.check_takes_pairs()
        label_ids = {label: index for index, label in enumerate(self._labels)}
        pairs, cut = [(example.text, example.text_b or "") for example in examples], 0
        for example, (row, was_cut) in zip(
            examples, inputs.fitted_pairs(self.tokenizer, pairs, self.max_length), strict=True
        ):
            cut += was_cut
            yield {**row, "label_ids": label_ids.get(example.label or "", 0)}
        if cut:
            _log.info(f"{cut:,} of {len(examples):,} examples are cut to --max_seq_length={self.max_length}.")

    def _decode(self, outputs: Sequence[Outputs]) -> list[Classification]:
        by_label = (dict(zip(self._labels, row["probabilities"].tolist(), strict=True)) for row in outputs)
        return [Classification(best := max(row, key=row.__getitem__), row[best], row) for row in by_label]

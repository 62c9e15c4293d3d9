"""Compares a classifier's bundle with the model."""

from collections.abc import Iterator
from typing import Any

from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close


class LabelCheck(PipelineCheck):
    pipeline, summary = "text-classification", "token ids, hidden states and label probabilities or scores"
    calls = ({"truncation": True, "top_k": None},)

    def inputs(self) -> list[Any]:
        head, long, pairs = self.processor.head, self.overlong(), []
        if head.takes_pairs is not False and self.description.config.type_vocab_size > 1:
            second = long + SAMPLE_TEXTS[0] if head.pair_truncation == "transformers" else SAMPLE_TEXTS[1][0]
            pairs = [{"text": long, "text_pair": second}]
        return pairs if head.takes_pairs else [*pairs, {"text": SAMPLE_TEXTS[1]}, {"text": long}]

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        by_label, labels = {found["label"]: found["score"] for found in results[0]}, self.processor.head.labels
        yield by_label.keys() == set(labels)
        yield are_close(self.predict(*item.values()).outputs, [by_label[label] for label in labels])

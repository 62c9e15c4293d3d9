"""Compares a tagger's bundle with the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close
from wwm_tf.text.tags import entities_in, standard_tags


class EntityCheck(PipelineCheck):
    pipeline = "token-classification"
    summary = "token ids, hidden states and best tags, and groups the tags into entities"
    calls = ({"ignore_labels": []}, {"aggregation_strategy": "simple"})

    @classmethod
    def suits(cls, head: Any) -> bool:
        return len(standard_tags(head.labels)) == len(set(head.labels))  # Labels such as LABEL_0 spell no entities.

    def inputs(self) -> list[Any]:
        return list(map(self.fitted, SAMPLE_TEXTS))

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        (tagged, entities), tag_names = results, np.array(self.processor.head.transformers_labels())
        spans, tags = self.tokens(item).spans.tolist(), [found["entity"] for found in tagged]
        yield spans == [[found["start"], found["end"]] for found in tagged]
        emissions = self.run(self.processor.encode([self.processor.example(item)])[0])[0]["emissions"][: len(spans)]
        ours = np.exp(emissions - np.logaddexp.reduce(emissions, axis=1, keepdims=True))  # [characters, tags]
        yield are_close(ours.max(axis=1), [found["score"] for found in tagged])
        # Their tag must be our best one, or tied with it.
        yield are_close(ours.max(axis=1), (ours * (tag_names == np.array(tags)[:, None])).max(axis=1))
        expected = [(spans[entity.start][0], spans[entity.end - 1][1], entity.type) for entity in entities_in(tags)]
        yield expected == [(found["start"], found["end"], found["entity_group"]) for found in entities]

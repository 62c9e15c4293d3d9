"""The saved settings of a classifier's head, and how other programs describe that head."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from wwm_tf.checkpoints.heads import HeadConfig, labels_in


@dataclasses.dataclass(frozen=True)
class ClassifierConfig(HeadConfig):
    kind = "classifier"
    transformers_task = "SequenceClassification"
    labels: tuple[str, ...]
    # It is None for Google's checkpoints and those of transformers, which do not record it.
    takes_pairs: bool | None = dataclasses.field(default=None, compare=False)
    # The rule for truncating a pair of two long texts, "google" or "transformers". They differ by one token.
    pair_truncation: str = dataclasses.field(default="google", compare=False)

    @classmethod
    def numbered(cls, classes: int) -> Self:
        return cls(tuple(map(str, range(classes))))

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any]) -> Self | str:
        labels = labels_in(config)
        if config.get("problem_type") == "multi_label_classification":
            return "several labels for each text"
        if len(set(labels)) < len(labels):
            return "classes that share a name in id2label"
        if config.get("problem_type") == "regression" or len(labels) < 2:
            return "regression"
        return cls(labels, pair_truncation="transformers")

    @classmethod
    def from_google(cls, tensors: Mapping[str, Any]) -> Self | None:
        classes = len(tensors["output_bias"]) if "output_bias" in tensors else 0
        return cls.numbered(classes) if classes > 1 else None  # One output is a regression.

    def as_resumed(self, saved: Self) -> Self:
        return dataclasses.replace(self, pair_truncation=saved.pair_truncation)

    def transformers_labels(self) -> Sequence[str]:
        return self.labels

    def pipeline_advice(self, length: int) -> list[str]:
        advice = [f"Call the pipeline with truncation=True, so that it reads at most {length} tokens, as wwm_tf does."]
        if self.takes_pairs is not False and self.pair_truncation == "google" and length % 2 == 0:
            advice.append("Where both texts of a pair are truncated, transformers may cut them one token differently.")
        return advice

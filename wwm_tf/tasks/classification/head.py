"""The saved settings of a classifier's head, and how other programs describe that head."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from wwm_tf.checkpoints.heads import SAMPLE, HeadConfig, Usage, labels_in


@dataclasses.dataclass(frozen=True)
class ClassifierConfig(HeadConfig):
    """A softmax over the labels. The subclasses have the same tensors, and read their outputs in other ways."""

    kind = "classifier"
    problem_type: ClassVar[str] = "single_label"
    transformers_task = "SequenceClassification"
    labels: tuple[str, ...]
    # It is None for Google's checkpoints and those of transformers, which do not record it.
    takes_pairs: bool | None = dataclasses.field(default=None, compare=False)
    # The rule for truncating a pair of two long texts, "google" or "transformers". They differ by one token.
    pair_truncation: str = dataclasses.field(default="google", compare=False)
    layout: str = dataclasses.field(default="", compare=False)  # How a known data set's fields become its texts.

    @classmethod
    def numbered(cls, classes: int) -> Self:
        return cls(tuple(map(str, range(classes))))

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any]) -> "ClassifierConfig | str":
        labels = labels_in(config)
        if len(set(labels)) < len(labels):
            return "classes that share a name in id2label"
        if config.get("problem_type") == "multi_label_classification":
            return MultiLabelConfig(labels, pair_truncation="transformers")
        if len(labels) == 1:  # As in a reranker.
            return RegressorConfig(pair_truncation="transformers")
        if config.get("problem_type") == "regression":
            return "regression with several outputs"
        return ClassifierConfig(labels, pair_truncation="transformers")

    @classmethod
    def from_google(cls, tensors: Mapping[str, Any]) -> Self | None:
        classes = len(tensors["output_bias"]) if "output_bias" in tensors else 0
        return cls.numbered(classes) if classes > 1 else None  # One output may be a score or a probability.

    @property
    def has_unnamed_labels(self) -> bool:
        return self.takes_pairs is None and self.labels == self.numbered(len(self.labels)).labels

    @functools.cached_property
    def label_ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    @property
    def listed_labels(self) -> str:
        """Lists the labels in the model's order, which is that of the columns of test_results.tsv."""
        return ", ".join(self.labels[:10]) + (f" and {len(self.labels) - 10:,} more" if len(self.labels) > 10 else "")

    @property
    def summary(self) -> str:
        return f"one of {len(self.labels):,} labels: {self.listed_labels}"

    @property
    def usage(self) -> Usage:
        texts = f'"{SAMPLE}", "他在浙江。"' if self.takes_pairs else f'"{SAMPLE}"'
        given = f'{{"text": "{SAMPLE}", "text_pair": "他在浙江。"}}' if self.takes_pairs else texts
        return Usage("text-classification", f"classify({texts})", f"{given}, truncation=True, top_k=None")

    def as_resumed(self, saved: Self) -> Self:
        return dataclasses.replace(self, pair_truncation=saved.pair_truncation)

    def transformers_labels(self) -> Sequence[str]:
        return self.labels

    def pipeline_advice(self, length: int) -> list[str]:
        advice = [f"Call the pipeline with truncation=True, so that it reads at most {length} tokens, as wwm_tf does."]
        if self.takes_pairs is not False and self.pair_truncation == "google" and length % 2 == 0:
            advice.append("Where both texts of a pair are truncated, transformers may cut them one token differently.")
        return advice


@dataclasses.dataclass(frozen=True)
class MultiLabelConfig(ClassifierConfig):
    """A sigmoid for each label."""

    kind, problem_type = "multi_label_classifier", "multi_label"
    transformers_settings: ClassVar = {"problem_type": "multi_label_classification"}
    label_threshold: float | None = dataclasses.field(default=None, compare=False)
    label_separator: str | None = dataclasses.field(default=None, compare=False)

    @property
    def threshold(self) -> float:
        return 0.5 if self.label_threshold is None else self.label_threshold

    def as_resumed(self, saved: Self) -> Self:
        """A threshold that was tuned after training stays, unless the options give another."""
        threshold = saved.label_threshold if self.label_threshold is None else self.label_threshold
        return dataclasses.replace(self, label_threshold=threshold)

    @property
    def summary(self) -> str:
        return f"any of {len(self.labels):,} labels: {self.listed_labels}"

    def pipeline_advice(self, length: int) -> list[str]:
        advice = f"Also pass top_k=None, and keep the labels whose score is above {self.threshold:g}."
        return [*super().pipeline_advice(length), advice]


@dataclasses.dataclass(frozen=True)
class RegressorConfig(ClassifierConfig):
    """One output. The score is that output times `deviation`, plus `mean`."""

    kind, problem_type = "regressor", "regression"
    transformers_settings: ClassVar = {"problem_type": "regression"}
    labels: tuple[str, ...] = ("score",)
    mean: float = 0.0
    deviation: float = 1.0
    is_folded: bool = False  # Whether those two are already part of the weights, as in a bundle.

    @property
    def scaling(self) -> tuple[float, float]:
        """Returns the offset and the factor that turn the output into a score."""
        return (0.0, 1.0) if self.is_folded else (self.mean, self.deviation)

    @property
    def summary(self) -> str:
        return "a score for each"

    @property
    def obstacle(self) -> str | None:
        return None if self.scaling == (0, 1) else "transformers cannot undo the standardising of this model's scores"

    def for_transformers(self, tensors: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        if not self.obstacle:
            return self, {}
        kernel, bias = tensors["output_weights"] * self.deviation, tensors["output_bias"] * self.deviation + self.mean
        return dataclasses.replace(self, is_folded=True), {"output_weights": kernel, "output_bias": bias}

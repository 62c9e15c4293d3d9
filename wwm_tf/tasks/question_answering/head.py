"""The saved settings of a question-answering head, and how other programs describe that head."""

import dataclasses
import importlib.resources
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from wwm_tf.checkpoints.heads import SAMPLE, HeadConfig, Usage

_BIAS = "cls/squad/output_bias"


@dataclasses.dataclass(frozen=True)
class AnswerHeadConfig(HeadConfig):
    """None of these settings changes the shape of the weights, so they are not compared."""

    kind = "reader"
    transformers_task = "QuestionAnswering"
    scopes: ClassVar = {"cls/squad/": "answer-span head"}
    pytorch_names: ClassVar = {"cls/squad/output_weights": "qa_outputs.weight", _BIAS: "qa_outputs.bias"}
    may_abstain: bool = dataclasses.field(default=False, compare=False)
    says_yes_or_no: bool = dataclasses.field(default=False, compare=False)
    doc_stride: int = dataclasses.field(default=128, compare=False)
    max_query_length: int = dataclasses.field(default=64, compare=False)
    max_answer_length: int | None = dataclasses.field(default=None, compare=False)
    null_score_diff_threshold: float | None = dataclasses.field(default=None, compare=False)  # None counts as 0.

    @classmethod
    def from_google(cls, tensors: Mapping[str, Any]) -> Self | None:
        return cls() if _BIAS in tensors else None

    def as_resumed(self, saved: Self) -> Self:
        if self.null_score_diff_threshold is not None:
            return self
        return dataclasses.replace(self, null_score_diff_threshold=saved.null_score_diff_threshold)

    @property
    def obstacle(self) -> str | None:
        return "transformers has no class that answers yes or no" if self.says_yes_or_no else None

    @property
    def usage(self) -> Usage:
        given = f'"小林住在哪里？", "{SAMPLE}"'
        code = f'from answer import QuestionAnswerer\n\nprint(QuestionAnswerer(".")({given}))'
        return Usage("question-answering", f"answer({given})", code=code)

    @property
    def bundle_script(self) -> tuple[str, str]:
        return "answer.py", importlib.resources.files(__package__).joinpath("bundled_answer.py").read_text("utf-8")

"""The head that gives each choice one score, as BertForMultipleChoice does."""

import dataclasses
import importlib.resources
from typing import ClassVar

from wwm_tf.checkpoints.heads import HeadConfig


@dataclasses.dataclass(frozen=True)
class ChoiceHead(HeadConfig):
    kind: ClassVar = "chooser"
    transformers_task: ClassVar = "MultipleChoice"

    @property
    def bundle_script(self) -> tuple[str, str]:
        return "choose.py", importlib.resources.files(__package__).joinpath("bundled_choose.py").read_text("utf-8")

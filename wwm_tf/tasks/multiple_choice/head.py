"""The head that gives each choice one score, as BertForMultipleChoice does."""

import dataclasses
import importlib.resources
from typing import ClassVar

from wwm_tf.checkpoints.heads import SAMPLE, HeadConfig, Usage


@dataclasses.dataclass(frozen=True)
class ChoiceHead(HeadConfig):
    kind: ClassVar = "chooser"
    transformers_task: ClassVar = "MultipleChoice"

    @property
    def usage(self) -> Usage:
        given = f'"小林住在哪里？", ["杭州", "苏州"], "{SAMPLE}"'
        return Usage(
            "multiple-choice", f"choose({given})", code=f'from choose import Chooser\n\nprint(Chooser(".")({given}))'
        )

    @property
    def bundle_script(self) -> tuple[str, str]:
        return "choose.py", importlib.resources.files(__package__).joinpath("bundled_choose.py").read_text("utf-8")

"""Describes a fine-tuned head, as far as opening and converting a model need to know it."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from wwm_tf import catalog

SAMPLE = "小林住在杭州。"


@dataclasses.dataclass(frozen=True)
class Usage:
    """How a model card shows a model at work."""

    tag: str  # The hub's name for the task, which is also that of the pipeline in transformers.
    call: str = f'predict("{SAMPLE}")'  # On a model that wwm_tf has loaded.
    arguments: str = f'"{SAMPLE}"'  # For the pipeline.
    code: str = ""  # A whole program, if the pipeline does not serve.


@dataclasses.dataclass(frozen=True)
class HeadConfig:
    """Each task has a subclass, whose fields are saved in wwm_tf.json. Two are equal if one's weights fit the other.

    If a task has further kinds of head, they are direct subclasses of its own class, in the same module.
    """

    kind: ClassVar[str]  # Its name in wwm_tf.json.
    transformers_task: ClassVar[str]  # Completes the class name "BertFor...". It is empty for a BertModel.
    transformers_settings: ClassVar[Mapping[str, Any]] = {}  # Further keys for a bundle's config.json.
    # The name of each part of the head in messages, by its tensors' prefix. transformers has only the first part.
    scopes: ClassVar[Mapping[str, str]] = {"output_": "head for these labels"}
    pytorch_names: ClassVar[Mapping[str, str]] = {
        "output_weights": "classifier.weight",
        "output_bias": "classifier.bias",
    }
    head_file: ClassVar[str] = "head.safetensors"  # Where a bundle keeps the parts that transformers cannot compute.
    data_files: ClassVar[tuple[str, ...]] = ()  # The files that `read_data` reads.

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any]) -> "HeadConfig | str":
        """Returns the head of a model of this task in transformers, or a phrase for what is not supported."""
        return cls()

    @classmethod
    def from_google(cls, tensors: Mapping[str, Any]) -> Self | None:
        """Returns this head if a checkpoint from Google's scripts has it. Only its tensors can tell."""

    def with_tokenizer(self, splits_characters: bool) -> Self:
        """Returns the head of a transformers model, given whether its tokenizer makes each character a word."""
        return self

    def as_resumed(self, saved: Self) -> Self:
        """Returns the head for a run whose folder holds `saved`. A resumed run keeps its first settings."""
        return self

    def for_transformers(self, tensors: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Returns a head with the same results that transformers can compute, and the tensors that it changes."""
        return self, {}

    def read_data(self, folder: str) -> Any:
        """Returns what the head needs besides its weights, such as a word list."""

    def write_data(self, folder: str, data: Any) -> None:
        """Writes what `read_data` reads."""

    @property
    def splits_characters(self) -> bool:
        """Whether the model reads each character as a word of its own."""
        return False

    @property
    def obstacle(self) -> str | None:
        """Why the class in transformers would give wrong results with this head, if it would."""
        return None

    @property
    def can_be_quantized(self) -> bool:
        return True

    @property
    def usage(self) -> Usage | None:
        """It is None if the model is used as one without a head is."""
        return Usage(re.sub("(?<=.)(?=[A-Z])", "-", self.transformers_task).lower().replace("sequence", "text"))

    @property
    def bundle_script(self) -> tuple[str, str] | None:
        """The name and the code of a script that runs the head, if transformers has no pipeline for it."""
        return None

    def most_positions(self, length: int) -> int | None:
        """Returns how many positions a device may work on at a time, if the head needs more memory than BERT."""
        return None

    def transformers_labels(self) -> Sequence[str]:
        return ()

    def bundle_length(self, trained_length: int | None, positions: int) -> int:
        """Returns the length to which transformers is to truncate texts."""
        return trained_length or min(positions, 512)

    def pipeline_advice(self, length: int) -> list[str]:
        """Returns sentences on how to get our results from the pipeline of transformers."""
        return []

    def onnx_advice(self) -> list[str]:
        """Returns sentences on how to get our results from the logits of an ONNX export."""
        return []


def head_types() -> list[type[HeadConfig]]:
    return [kind for task in catalog.tasks().values() for kind in (task.head_type, *task.head_type.__subclasses__())]


def data_files() -> list[str]:
    return [name for kind in head_types() for name in kind.data_files]


def head_files() -> list[str]:
    """Returns the names of all the files in which a bundle may keep tensors that transformers has no place for."""
    return sorted({kind.head_file for kind in (*head_types(), *catalog.variants())} - {""})


def architecture_in(config: Mapping[str, Any]) -> str:
    return str(listed[0]) if isinstance(listed := config.get("architectures"), list) and listed else ""


def head_in(config: Mapping[str, Any]) -> HeadConfig | str | None:
    """Returns the head that a config of transformers names, as `HeadConfig.from_transformers` does, or None."""
    model, _, task = architecture_in(config).removeprefix("TF").partition("For")
    if model not in ("Bert", "Ernie", *(prefix for kind in catalog.variants() for prefix in kind.class_prefixes)):
        return None
    heads = [kind.from_transformers(config) for kind in head_types() if kind.transformers_task == task]
    return min(heads, key=lambda head: isinstance(head, str), default=None)  # Tasks may share a class.


def labels_in(config: Mapping[str, Any]) -> tuple[str, ...]:
    """Returns the labels. Their number is num_labels if that is given. transformers omits two unnamed labels."""
    named, count = config.get("id2label"), config.get("num_labels")
    named = named if isinstance(named, dict) else {}
    if not isinstance(count, int):
        count = len(named) or 2
    return tuple(str(named.get(str(index), index) if len(named) == count else index) for index in range(count))

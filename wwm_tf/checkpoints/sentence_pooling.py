"""Reads and writes the files that say how a sentence-transformers model pools a text into one vector."""

import dataclasses
import json
import os
from typing import TYPE_CHECKING, Any

from wwm_tf.checkpoints import locations
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging

if TYPE_CHECKING:
    import numpy as np

_MODES = {"mean": "pooling_mode_mean_tokens", "cls": "pooling_mode_cls_token", "max": "pooling_mode_max_tokens"}
_POOLING_FOLDER = "1_Pooling"


@dataclasses.dataclass(frozen=True)
class Pooling:
    mode: str = "mean"  # A key of _MODES.
    normalizes: bool = False  # Whether vectors are scaled to length 1.
    prompt: str = ""  # It goes before every text.
    max_length: int | None = None  # A longer text is truncated.
    unsupported: str | None = None  # A step of the original that is not computed here, if there is one.

    def check_supported(self, name: str) -> None:
        if self.unsupported:
            raise UserError(
                f"{name}: its sentence vectors need {self.unsupported}, which is not supported. To pool only the "
                "encoder's states, choose mean or cls as the pooling of embed or wwm-tf predict."
            )

    def write(self, folder: str, hidden_size: int, max_length: int) -> None:
        """Writes the files from which sentence-transformers builds the same steps. The pooling must be supported."""
        steps = [("Transformer", ""), ("Pooling", _POOLING_FOLDER), ("Normalize", "2_Normalize")]
        modules = [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (kind, path) in enumerate(steps if self.normalizes else steps[:-1])
        ]
        modes = {key: mode == self.mode for mode, key in _MODES.items()}
        contents: dict[str, Any] = {
            locations.MODULES_FILE: modules,
            locations.SENTENCE_CONFIG_FILE: {"max_seq_length": max_length, "do_lower_case": False},
            f"{_POOLING_FOLDER}/config.json": {"word_embedding_dimension": hidden_size} | modes,
        }
        if self.prompt:
            contents[locations.PROMPTS_FILE] = {"prompts": {"default": self.prompt}, "default_prompt_name": "default"}
        files.make_folder(os.path.join(folder, _POOLING_FOLDER))
        for name, content in contents.items():
            staging.write_json(os.path.join(folder, name), content)


def of_unit_length(vectors: "np.ndarray") -> "np.ndarray":
    """Scales each row to length 1, as the module Normalize does."""
    return vectors / ((vectors * vectors).sum(axis=-1, keepdims=True) ** 0.5).clip(min=1e-12)


def read(folder: str) -> tuple[Pooling | None, bool]:
    """Returns the folder's pooling if it has one, and whether it lower-cases a text before the tokenizer."""
    if locations.holds(folder, locations.MODULES_FILE):
        modules = json.loads(files.read_text(os.path.join(folder, locations.MODULES_FILE)))
        kinds = [module["type"].rpartition(".")[2] for module in modules]
        places = {kind: module["path"] for kind, module in zip(kinds, modules, strict=True)}
    elif locations.holds(folder, f"{_POOLING_FOLDER}/config.json"):
        kinds, places = ["Transformer", "Pooling"], {"Pooling": _POOLING_FOLDER}
    else:
        return None, False
    general = locations.optional_json(folder, locations.SENTENCE_CONFIG_FILE)
    prompts = locations.optional_json(folder, locations.PROMPTS_FILE)
    lower_cases = bool(general.get("do_lower_case"))
    if kinds == ["Transformer"]:  # It is a cross-encoder, whose head is that of transformers.
        return None, lower_cases

    config = files.read_json(os.path.join(folder, places["Pooling"], "config.json")) if "Pooling" in places else {}
    prompt = prompts["prompts"][prompts["default_prompt_name"]] if prompts.get("default_prompt_name") else ""
    modes, steps = _modes(config), kinds[1 : -1 if kinds[-1] == "Normalize" else None]
    obstacles = {
        f"the modules {', '.join(kinds)}": steps != ["Pooling"],
        f"{' and '.join(modes)} pooling": len(modes) > 1 or modes[0] not in _MODES,
        "a pooling that leaves out the prompt": prompt and not config.get("include_prompt", True),
        f"the arguments in {locations.SENTENCE_CONFIG_FILE}": any(general[k] for k in general if k.endswith("args")),
        "truncation to fewer dimensions": prompts.get("truncate_dim"),
    }
    length = general.get("max_seq_length")
    unsupported = next((obstacle for obstacle, is_present in obstacles.items() if is_present), None)
    return Pooling(modes[0], kinds[-1] == "Normalize", str(prompt), length and int(length), unsupported), lower_cases


def _modes(config: dict[str, Any]) -> list[str]:
    """Returns the pooling modes. A config either names them, or has a switch for each."""
    if named := config.get("pooling_mode"):
        return [named] if isinstance(named, str) else list(named)
    by_key = {key: mode for mode, key in _MODES.items()}
    keys = [key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
    return [by_key.get(key, key.removeprefix("pooling_mode_")) for key in keys] or ["mean"]

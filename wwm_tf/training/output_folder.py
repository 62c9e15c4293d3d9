"""A training run's folder: its checkpoints, and the record that tells its own run from any other."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from wwm_tf import files, formats, staging
from wwm_tf.checkpoints import google_format, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.text.vocabulary import Vocabulary

KEPT_CHECKPOINTS = 5
RUN_FILE = "run.json"
_WAY_OUT = "Nothing was changed. Choose another --output_dir; to start from this model, pass it as --init_checkpoint."


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    path: str

    def __post_init__(self) -> None:
        if files.exists(self.path) and not files.is_folder(self.path):
            raise UserError(f"{self.path}: is a file, but --output_dir takes a folder.")

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def read_run(self) -> dict[str, Any]:
        return formats.read(self.file(RUN_FILE)) if files.exists(self.file(RUN_FILE)) else {}

    def checkpoint_to_resume(self) -> locations.Weights | None:
        weights = locations.weights_in(self.path)
        if weights and not re.fullmatch(r"model\.ckpt-\d+", os.path.basename(weights.path)):
            raise UserError(f"{self.path}: holds another model ({os.path.basename(weights.path)}). {_WAY_OUT}")
        return weights

    def check_same_run(self, description: Description, identity: Mapping[str, Any]) -> None:
        """`identity` maps the flags that decide which run this is to their values; None matches any."""
        weights = self.checkpoint_to_resume()
        if not weights and files.exists(self.file(locations.SETTINGS_FILE)):
            return  # An earlier start that saved nothing.
        if files.exists(self.file(locations.GOOGLE_CONFIG_FILE)):
            present = Description.read(self.path, locations.Weights(self.file("model.ckpt"), is_pytorch=False))
            for name, value in present.config.to_dict().items():
                if value != (wanted := getattr(description.config, name)):
                    raise UserError(f"{self.path}: holds a model with {name} {value}, not {wanted}. {_WAY_OUT}")
        vocabulary, path = description.vocabulary, self.file(locations.VOCAB_FILE)
        if vocabulary and files.exists(path) and Vocabulary.read(path).digest != vocabulary.digest:
            raise UserError(f"{self.path}: holds another vocabulary. {_WAY_OUT}")
        for flag, value in self.read_run().get("identity", {}).items():
            if identity.get(flag) not in (None, value):
                is_fingerprint = flag.endswith(("_file", "_checkpoint"))
                difference = f"another --{flag}" if is_fingerprint else f"--{flag}={value}, not {identity[flag]}"
                raise UserError(f"{self.path}: holds a run with {difference}. {_WAY_OUT}")

    @contextlib.contextmanager
    def claimed(self, description: Description, run: dict[str, Any]) -> Iterator[None]:
        """Describes the model and the run, and keeps other runs out for as long as this one trains."""
        files.make_folder(self.path)
        with staging.locked(self.path, self.path):
            description.write(self.path)
            formats.write(self.file(RUN_FILE), run)
            yield

    def save(self, step: int, variables: Mapping[str, tf.Variable]) -> None:
        """Older checkpoints are removed only once the new one is whole and named in the state file."""
        google_format.write(self.file(f"model.ckpt-{step}"), variables)
        steps = locations.saved_steps(self.path)
        kept = [f"model.ckpt-{saved}" for saved in steps if saved <= step][-KEPT_CHECKPOINTS:]
        state = [f'model_checkpoint_path: "{kept[-1]}"\n']
        state += [f'all_model_checkpoint_paths: "{name}"\n' for name in kept]
        staging.write(self.file(locations.STATE_FILE), "".join(state))
        for name in reversed(files.names_in(self.path)):  # Each index goes before its data.
            saved = re.fullmatch(r"(model\.ckpt-(\d+))\.(index|meta|data-\d+-of-\d+)(\.tempstate\d+)?", name)
            if saved and (saved[4] or (int(saved[2]) < step and saved[1] not in kept)):
                files.remove(self.file(name))

    def write_results(self, metrics: Mapping[str, float], step: int) -> str:
        """Google's eval_results.txt. Returns its text."""
        values = {name: f"{value:.8g}" if value % 1 else str(value) for name, value in metrics.items()}
        text = "".join(f"{name} = {value}\n" for name, value in sorted((values | {"global_step": str(step)}).items()))
        files.make_folder(self.path)
        staging.write(self.file("eval_results.txt"), text)
        return text

"""A training run's folder: its checkpoints, and the record that tells its own run from any other."""

import contextlib
import dataclasses
import functools
import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints import google_format, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import files, formats, staging
from wwm_tf.modeling.head_configs import HeadConfig
from wwm_tf.text.vocabulary import Vocabulary

RUN_FILE = "run.json"
_WAY_OUT = "Nothing was changed. Choose another --output_dir; to start from this model, pass it as --init_checkpoint."

_log = logging.getLogger(__name__)


def _by_the_chief(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def guarded(folder: "OutputFolder", *arguments: Any) -> None:
        if folder.is_chief:
            method(folder, *arguments)

    return guarded


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    path: str
    is_chief: bool = True  # Of several workers, only the chief changes anything.
    kept_checkpoints: int = 5  # The newest, besides the one with the best score.

    def __post_init__(self) -> None:
        if files.exists(self.path) and not files.is_folder(self.path):
            raise UserError(f"{self.path}: is a file, but --output_dir takes a folder.")

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def read_run(self) -> dict[str, Any]:
        return formats.read(self.file(RUN_FILE)) if files.exists(self.file(RUN_FILE)) else {}

    def checkpoint_to_resume(self) -> locations.Weights | None:
        if not (weights := locations.weights_in(self.path)):
            return None
        name = weights.path.removeprefix(self.path).lstrip("/")
        if not re.fullmatch(r"model\.ckpt-\d+", name):
            raise UserError(f"{self.path}: holds another model ({name}). {_WAY_OUT}")
        if self.scores():  # Then the state file names the best, and not the newest.
            return locations.Weights(self.file(f"model.ckpt-{locations.saved_steps(self.path)[-1]}"), False)
        return weights

    def scores(self) -> dict[int, float]:
        """The deciding metric at each step that was scored."""
        return {int(step): score for step, score in self.read_run().get("scores", {}).items()}

    @_by_the_chief
    def add_score(self, step: int, score: float) -> None:
        """The score is recorded after the model is named, so that a run killed in between scores the step again."""
        scores = self.scores() | {step: score}
        kept = self._name_best(step, scores)
        formats.write(self.file(RUN_FILE), self.read_run() | {"scores": {str(at): scores[at] for at in scores}})
        self._remove_others(step, kept)

    def check_same_run(self, description: Description, identity: Mapping[str, Any]) -> None:
        """`identity` maps the flags that decide which run this is to their values; None matches any."""
        weights = self.checkpoint_to_resume()
        if not weights and files.exists(self.file(locations.SETTINGS_FILE)):
            return  # An earlier start that saved nothing.
        if files.exists(self.file(locations.GOOGLE_CONFIG_FILE)):
            present = Description.read(self.path, locations.Weights(self.file("model.ckpt"), is_pytorch=False))
            for name, value in vars(present.config).items():
                if value != (wanted := getattr(description.config, name)):
                    raise UserError(f"{self.path}: holds a model with {name} {value}, not {wanted}. {_WAY_OUT}")
            if (head := present.settings.head) != description.settings.head and files.exists(self.file(RUN_FILE)):
                raise UserError(f"{self.path}: holds {_difference(head, description.settings.head)}. {_WAY_OUT}")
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
        if not self.is_chief:
            yield
            return
        files.make_folder(self.path)
        with staging.locked(self.path, self.path):
            # What another program saved here is never removed.
            if not files.exists(self.file(RUN_FILE)) and (steps := locations.saved_steps(self.path)):
                run = run | {"foreign_steps": steps}
            description.write(self.path)
            formats.write(self.file(RUN_FILE), run)
            yield

    @_by_the_chief
    def save(self, step: int, variables: Mapping[str, tf.Tensor]) -> None:
        """Older checkpoints are removed only once the new one is whole and named in the state file."""
        google_format.write(self.file(f"model.ckpt-{step}"), variables)
        self._remove_others(step, self._name_best(step, self.scores()))

    def _name_best(self, step: int, scores: Mapping[int, float]) -> set[int]:
        """The state file names the best checkpoint, or the newest if none was scored. Returns the steps to keep."""
        steps = [saved for saved in locations.saved_steps(self.path) if saved <= step]
        best = max(steps, key=lambda saved: (scores.get(saved, -math.inf), saved))
        kept = {best, *steps[-self.kept_checkpoints :]}
        self.name_model(f"model.ckpt-{best}", [f"model.ckpt-{saved}" for saved in sorted(kept)])
        return kept

    def _remove_others(self, step: int, kept: set[int]) -> None:
        kept = kept | set(self.read_run().get("foreign_steps", ()))
        for name in reversed(files.names_in(self.path)):  # Each index goes before its data.
            saved = re.fullmatch(r"model\.ckpt-(\d+)\.(index|meta|data-\d+-of-\d+)(\.tempstate\d+)?", name)
            if saved and (saved[3] or (int(saved[1]) < step and int(saved[1]) not in kept)):
                files.remove(self.file(name))

    def name_model(self, model: str, kept: Sequence[str]) -> None:
        lines = [f'model_checkpoint_path: "{model}"\n', *(f'all_model_checkpoint_paths: "{name}"\n' for name in kept)]
        self.write(locations.STATE_FILE, "".join(lines))

    @_by_the_chief
    def remove(self, name: str) -> None:
        if files.exists(self.file(name)):
            files.remove(self.file(name))

    @_by_the_chief
    def write(self, name: str, text: str) -> None:
        files.make_folder(self.path)
        staging.write(self.file(name), text)

    def report(self, metrics: Mapping[str, float], name: str = "eval_results.txt") -> None:
        """Writes and shows them in Google's format."""
        values = {metric: f"{value:.8g}" if value % 1 else str(value) for metric, value in metrics.items()}
        text = "".join(f"{metric} = {value}\n" for metric, value in sorted(values.items()))
        self.write(name, text)
        _log.info("%s:\n%s", self.file(name), text.rstrip())


def _difference(present: HeadConfig | None, wanted: HeadConfig | None) -> str:
    if present and wanted and present.kind == wanted.kind:
        return f"a {present.kind} with other labels or another head"
    return f"a {present.kind}" if present else "a pre-training run"

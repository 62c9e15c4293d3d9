"""A training run's folder: its checkpoints, and the record that identifies the run."""

import contextlib
import dataclasses
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints import google_format, locations, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.folder_layout import EXPORTED_WEIGHTS, RUN_FILE
from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.checkpoints.settings import read_vocabulary
from wwm_tf.errors import UserError
from wwm_tf.io import files, formats, staging

NO_TEACHER = "none"
_TRAINED_CHECKPOINT = re.compile(r"model\.ckpt-\d+")
_ADVICE = "Nothing was changed. Choose another --output_dir; to start from this model, pass it as --init_checkpoint."

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class OutputFolder:
    path: str
    is_chief: bool = True  # Of several workers, only the chief changes anything.
    kept_checkpoints: int = 5  # This many of the newest are kept, besides the one with the best score.

    def __post_init__(self) -> None:
        if files.exists(self.path) and not files.is_folder(self.path):
            raise UserError(f"{self.path}: is a file, but --output_dir takes a folder.")

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def contains(self, path: str) -> bool:
        """Returns whether the path is this folder, one of its checkpoints, or one of its runs."""
        return f"{files.canonical(path)}/".startswith(f"{files.canonical(self.path)}/")

    def read_run(self) -> dict[str, Any]:
        return formats.read(self.file(RUN_FILE)) if files.exists(self.file(RUN_FILE)) else {}

    def refusal(self, reason: str) -> UserError:
        return UserError(f"{self.path}: {reason}. {_ADVICE}")

    def checkpoint_to_resume(self) -> locations.WeightsPath | None:
        if exported := set(EXPORTED_WEIGHTS).intersection(files.names_in(self.path)):
            raise UserError(f"{self.path}: holds an exported model ({min(exported)}). Choose another --output_dir.")
        if not (weights := locations.weights_in(self.path)):
            return None
        name = weights.path.removeprefix(self.path).lstrip("/")
        if not _TRAINED_CHECKPOINT.fullmatch(name):
            raise self.refusal(f"holds another model ({name})")
        if self.scores():  # Then the state file names the best, and not the newest.
            return locations.WeightsPath(self.file(f"model.ckpt-{locations.saved_steps(self.path)[-1]}"), False)
        return weights

    def scores(self) -> dict[int, float]:
        """Returns the deciding metric at each step that was evaluated."""
        return {int(step): score for step, score in self.read_run().get("scores", {}).items()}

    def add_score(self, step: int, score: float) -> None:
        """The score is recorded after the model is named, so a run killed in between evaluates the step again."""
        if not self.is_chief:
            return
        scores = self.scores() | {step: score}
        kept = self._name_best(step, scores)
        formats.write(self.file(RUN_FILE), self.read_run() | {"scores": {str(at): scores[at] for at in scores}})
        self._remove_others(step, kept)

    def check_same_run(self, description: Description, identity: Mapping[str, Any]) -> None:
        """Refuses to train in a folder that holds another model or another run."""
        if not self.checkpoint_to_resume() and files.exists(self.file(locations.SETTINGS_FILE)):
            return  # An earlier run started here, but saved nothing.
        if differences := self._differences(description):
            raise self.refusal(f"holds {next(iter(differences.values()))}")
        self.check_identity(identity)

    def check_identity(self, identity: Mapping[str, Any]) -> None:
        """`identity` maps the flags that identify the run to their values. None matches any value."""
        run = self.read_run()
        # Pre-training runs of versions up to 0.3.0 have their rate in the schedule only.
        recorded = {"learning_rate": run["schedule"]["peak"], "teacher": NO_TEACHER} if "schedule" in run else {}
        recorded |= run.get("identity", {})
        # A setting such as the length also changes the examples' fingerprint, so it is named first.
        for flag in sorted(recorded, key=_is_fingerprint):
            if (wanted := identity.get(flag)) in (None, recorded[flag]):
                continue
            if not _is_fingerprint(flag):
                raise self.refusal(f"holds a run with --{flag}={recorded[flag]}, not {wanted}")
            or_flags = ", or with flags that read it in another way" if flag.endswith("_file") else ""
            raise self.refusal(f"holds a run with another --{flag}{or_flags}")

    def check_started_from(self, init_checkpoint: str | None) -> None:
        """Without training, the folder's model is used, so this refuses an --init_checkpoint that is unrelated."""
        if not init_checkpoint or not (own := locations.weights_in(self.path)) or self.contains(init_checkpoint):
            return
        initial, run = locations.find_weights(init_checkpoint), OutputFolder(own.folder).read_run()
        if initial.fingerprint() in (own.fingerprint(), run.get("identity", {}).get("init_checkpoint")):
            return
        # Google's scripts keep no record of their start, so any model that is not fine-tuned may have been it.
        is_googles = not run and _TRAINED_CHECKPOINT.fullmatch(os.path.basename(own.path))
        if not is_googles or any(name.startswith(names.fine_tuned()) for name in read_tensors(initial)):
            raise UserError(
                f"{self.path}: holds a model that was not trained from --init_checkpoint={init_checkpoint}. Leave "
                "that flag out to use the folder's model, or choose another --output_dir."
            )

    def _differences(self, description: Description) -> dict[str, str]:
        """Returns what differs, for each file in the folder that describes another model."""
        found: dict[str, str] = {}
        if files.exists(self.file(locations.GOOGLE_CONFIG_FILE)):
            present = Description.read(self.path, locations.WeightsPath(self.file("model.ckpt"), is_pytorch=False))
            present_values, wanted_values = present.config.to_dict(), description.config.to_dict()
            for name in present_values | wanted_values:
                if (value := present_values.get(name, 0)) != (wanted := wanted_values.get(name, 0)):
                    found.setdefault(locations.GOOGLE_CONFIG_FILE, f"a model with {name} {value}, not {wanted}")
            if (head := present.settings.head) != description.settings.head and files.exists(self.file(RUN_FILE)):
                found[locations.SETTINGS_FILE] = _difference(head, description.settings.head)
        vocabulary, path = description.vocabulary, self.file(locations.VOCAB_FILE)
        if vocabulary and files.exists(path) and read_vocabulary(path).digest != vocabulary.digest:
            found[locations.VOCAB_FILE] = "another vocabulary"
        return found

    @contextlib.contextmanager
    def claimed(self, description: Description, run: dict[str, Any], extras: Mapping[str, bytes]) -> Iterator[None]:
        """Writes the model's description, the run's record and any extra files. Locks the folder against other runs."""
        if not self.is_chief:
            yield
            return
        files.make_folder(self.path)
        with staging.locked(self.path, self.path):
            # What another program saved here is never removed.
            if not files.exists(self.file(RUN_FILE)) and (steps := locations.saved_steps(self.path)):
                run = run | {"foreign_steps": steps}
            self._describe(description)
            formats.write(self.file(RUN_FILE), run)
            for name, content in extras.items():
                staging.write(self.file(name), content)
            yield

    def _describe(self, description: Description) -> None:
        """Leaves an equivalent config or vocabulary as it is, because it may be the user's input file."""
        kept = {locations.GOOGLE_CONFIG_FILE, locations.VOCAB_FILE}.intersection(files.names_in(self.path))
        kept -= self._differences(description).keys()
        with staging.folder_for(self.file("description")) as staged:
            description.write(staged)
            # The settings go first, because they mark the folder as one of ours.
            for name in sorted(set(os.listdir(staged)) - kept, key=lambda name: name != locations.SETTINGS_FILE):
                staging.publish(os.path.join(staged, name), self.file(name))

    def save(self, step: int, variables: Mapping[str, tf.Tensor]) -> None:
        """Older checkpoints are removed only after the new one is complete and named in the state file."""
        if self.is_chief:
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
        for name in reversed(files.names_in(self.path)):  # Each index is removed before its data.
            saved = re.fullmatch(r"model\.ckpt-(\d+)\.(index|meta|data-\d+-of-\d+)(\.tempstate\d+)?", name)
            if saved and (saved[3] or (int(saved[1]) < step and int(saved[1]) not in kept)):
                files.remove(self.file(name))

    def name_model(self, model: str, kept: Sequence[str]) -> None:
        lines = [f'model_checkpoint_path: "{model}"\n', *(f'all_model_checkpoint_paths: "{name}"\n' for name in kept)]
        self.write(locations.STATE_FILE, "".join(lines))

    def remove_files(self, paths: Sequence[str]) -> None:
        for path in filter(files.exists, paths) if self.is_chief else ():
            files.remove(path)

    def write(self, name: str, text: str | Iterable[str]) -> None:
        """The text of a large file may be given in pieces."""
        if self.is_chief:
            files.make_folder(self.path)
            with staging.new_file(self.file(name)) as stream:
                stream.writelines(piece.encode() for piece in ([text] if isinstance(text, str) else text))

    def report(self, metrics: Mapping[str, float], name: str = "eval_results.txt") -> None:
        """Writes and logs the metrics in Google's format."""
        values = {metric: f"{value:.8g}" if value % 1 else str(value) for metric, value in metrics.items()}
        text = "".join(f"{metric} = {value}\n" for metric, value in sorted(values.items()))
        self.write(name, text)
        _log.info("%s:\n%s", self.file(name), text.rstrip())


def _is_fingerprint(flag: str) -> bool:
    return flag.endswith(("_file", "_files", "_checkpoint", "teacher"))


def _difference(present: HeadConfig | None, wanted: HeadConfig | None) -> str:
    if present and wanted and present.kind == wanted.kind:
        return f"a {present.kind} with other labels or another head"
    return f"a {present.kind}" if present else "a pre-training run"

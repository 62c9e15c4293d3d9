"""The options that all training commands share, and what tells one training run from another."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from wwm_tf.checkpoints import folder_layout
from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.io import files
from wwm_tf.options import REQUIRED, Field, Need, Writes, is_path, option, uncompared_option
from wwm_tf.runtime.options import DeviceOptions

OPTIMIZERS = ("lamb", "lamb_wwm", "adamw")
OPTIMIZER_HELP = "lamb is the official LAMB, lamb_wwm is BERT-wwm's own, and adamw is BERT's."
TRAINING = Need("--do_train", lambda options: options.accepts_flags_for("train"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions(DeviceOptions, ModelFiles):
    output_dir: str = uncompared_option(
        REQUIRED,
        "Where checkpoints and results go. The same command resumes from here.",
        writes=Writes(lambda options: options.written_names, keeps_model=True),
    )
    init_checkpoint: str | None = uncompared_option(None, f"The weights to start from. {MODEL_HELP}")
    gradient_accumulation_steps: int | None = uncompared_option(
        None,
        "The number of micro-batches in each device's batch. By default, enough to keep memory low.",
        least=1,
        needs=TRAINING,
    )
    random_seed: int = option(
        12345, "Decides new weights, the order of examples, masks and dropout.", least=0, needs=TRAINING
    )
    save_checkpoints_steps: int = uncompared_option(1000, "Steps between checkpoints.", least=1, needs=TRAINING)
    iterations_per_loop: int = uncompared_option(
        1000, "The most steps in one call to the devices.", least=1, needs=TRAINING
    )
    recompute_activations: bool = uncompared_option(
        False, "Compute each layer again for its gradient: slower, in far less memory.", needs=TRAINING
    )
    dry_run: bool = uncompared_option(
        False,
        "Check all the inputs, compile the step and print its size. Use no TPU, train nothing.",
        needs=Need("--do_train", lambda options: "train" in options.actions),
    )

    @property
    def actions(self) -> list[str]:
        """Which of "train", "eval" and "predict" the command does."""
        raise NotImplementedError

    @property
    def written_names(self) -> list[str]:
        """Globs of all that the command may replace or remove in --output_dir."""
        raise NotImplementedError

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must be those of the run in --output_dir, if it holds one."""
        if "train" in self.actions:
            return _identity(self, dataclasses.fields(self))
        # Flags that are left over from the training command must be those that it had, unless they are switched off.
        if self.is_switched_off("train"):
            return {}
        fields = (field for field in dataclasses.fields(self) if TRAINING in field.metadata["needs"])
        return _identity(self, [field for field in fields if getattr(self, field.name) != field.default])

    def is_switched_off(self, action: str) -> bool:
        return getattr(self, f"do_{action}") is False

    def accepts_flags_for(self, action: str) -> bool:
        """Whether the flags of an action may be given. Two habits from Google's scripts leave them unused.

        One is to switch the action off by name, as with --do_train=false. The other is to take the command that
        trained a folder, and to evaluate or predict with it instead.
        """
        if action in self.actions or self.is_switched_off(action):
            return True
        if action == "predict" or "train" in self.actions:
            return False
        # A URL cannot be looked at before the devices are set up.
        state_file = os.path.join(self.output_dir, folder_layout.STATE_FILE)
        return files.is_remote(state_file) or os.path.exists(state_file)


def _identity(options: TrainingOptions, fields: Iterable[Field]) -> dict[str, Any]:
    """A file counts by its content, so that it may be moved. A file that is not named is None, which matches any."""
    identity: dict[str, Any] = {}
    for field in fields:
        if not field.metadata["identifies_run"]:
            continue
        if (value := getattr(options, field.name)) is None:
            identity[field.name] = None if is_path(field.name) else "default"
        elif is_path(field.name):
            paths = (path for pattern in files.split_list(value) for path in files.matching(pattern))
            identity[field.name] = ",".join(map(files.digest, filter(files.is_regular, paths))) or None
        else:
            identity[field.name] = value
    return identity

"""The options that all training commands share, and the settings that identify a training run."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any

from wwm_tf.checkpoints import folder_layout
from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.errors import FlagError
from wwm_tf.io import files
from wwm_tf.options import REQUIRED, Field, Need, Writes, is_path, option, uncompared_option
from wwm_tf.runtime.options import DeviceOptions

OPTIMIZERS = ("lamb", "lamb_wwm", "adamw", "adamw_corrected")
OPTIMIZER_HELP = (
    "lamb is the official LAMB, lamb_wwm is the LAMB of BERT-wwm, adamw is the AdamW of BERT, and adamw_corrected "
    "adds Adam's bias correction to that, as in PyTorch."
)
TEMPERATURE = 4.0
TEMPERATURE_HELP = "The teacher's and the student's logits are divided by this before they are compared."
TRAINING = Need("--do_train", lambda options: options.accepts_flags_for("train"))
_count_option = functools.partial(uncompared_option, least=1, needs=TRAINING)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions(DeviceOptions, ModelFiles):
    output_dir: str = uncompared_option(
        REQUIRED,
        "The folder for checkpoints and results. Running the same command again resumes from it.",
        writes=Writes(lambda options: options.written_names, keeps_model=True),
    )
    init_checkpoint: str | None = uncompared_option(None, f"The weights to start from. {MODEL_HELP}")
    num_layers: int | None = _count_option(None, "Keep only this many of the model's layers, from the first one on.")
    gradient_accumulation_steps: int | None = _count_option(
        None, "The number of micro-batches in each device's batch. By default there are enough to keep memory low."
    )
    random_seed: int = option(12345, "Seeds new weights, example order, masks and dropout.", least=0, needs=TRAINING)
    save_checkpoints_steps: int = _count_option(1000, "The number of steps between checkpoints.")
    iterations_per_loop: int = _count_option(1000, "The maximum number of steps in one call to the devices.")
    recompute_activations: bool = uncompared_option(
        False, "Recompute each layer for its gradient. This is slower, but needs far less memory.", needs=TRAINING
    )
    dry_run: bool = uncompared_option(
        False,
        "Check all the inputs, compile the step and print its size, without using a TPU or training.",
        needs=Need("--do_train", lambda options: "train" in options.actions),
    )

    @property
    def actions(self) -> list[str]:
        """Returns those of "train", "eval" and "predict" that the command does."""
        raise NotImplementedError

    @property
    def written_names(self) -> list[str]:
        """Returns glob patterns for all that the command may replace or remove in --output_dir."""
        raise NotImplementedError

    @property
    def identity(self) -> dict[str, Any]:
        """Returns the settings that must match those of the run in --output_dir, if it holds one."""
        if "train" in self.actions:
            return _identity(self, dataclasses.fields(self))
        # Flags that are left over from the training command must be those that it had, unless they are switched off.
        if self.is_switched_off("train"):
            return {}
        fields = (field for field in dataclasses.fields(self) if TRAINING in field.metadata["needs"])
        return _identity(self, [field for field in fields if getattr(self, field.name) != field.default])

    def check_names_student(self) -> None:
        if not (self.num_layers or self.bert_config_file or self.init_checkpoint):
            raise FlagError("Say how small the student is, with --num_layers, --bert_config_file or --init_checkpoint.")

    def is_switched_off(self, action: str) -> bool:
        return getattr(self, f"do_{action}") is False

    def accepts_flags_for(self, action: str) -> bool:
        """Returns whether an action's flags may be given. Users of Google's scripts leave them unused in two ways.

        One is to switch the action off by name, as with --do_train=false. The other is to take the command that
        trained a folder, and to evaluate or predict with it instead.
        """
        if action in self.actions or self.is_switched_off(action):
            return True
        if action == "predict" or "train" in self.actions:
            return False
        # A URL cannot be opened before the devices are set up.
        state_file = os.path.join(self.output_dir, folder_layout.STATE_FILE)
        return files.is_remote(state_file) or os.path.exists(state_file)


def _identity(options: TrainingOptions, fields: Iterable[Field]) -> dict[str, Any]:
    """A file is identified by its content, so it may be moved. A missing file option is None, which matches any."""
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

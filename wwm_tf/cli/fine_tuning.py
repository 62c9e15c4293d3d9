"""The flags that the three fine-tuning commands share, and how each of them starts."""

import dataclasses
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from wwm_tf.cli import startup
from wwm_tf.cli.flags import FlagError, flag, subset
from wwm_tf.cli.marker_flags import MarkerFlags
from wwm_tf.cli.shared_flags import LOWER_CASE_HELP, MAX_BATCH, OPTIMIZER_HELP, OPTIMIZERS, RunnerFlags
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile, find_split
from wwm_tf.tasks.fine_tuning.recipe import Recipe

if TYPE_CHECKING:
    from wwm_tf.tasks.fine_tuning.task import AnyDataSet

_SPLITS = ("train", "eval", "predict")
_BY_TASK = "By default, the task's."
_FITTING = "over all devices. By default, as many as suit the device."

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    train_file: str | None = flag(None, "Examples to train on.")
    eval_file: str | None = flag(None, "Dev examples. They are scored after each epoch, and choose the checkpoint.")
    predict_file: str | None = flag(None, "Examples to predict. Labels in it are scored, and choose nothing.")
    data_dir: str | None = flag(None, "A folder in which to find the train, dev and test files by their names.")
    do_train: bool | None = flag(None, "Train. Without any of the three do_ flags, each file that is named is used.")
    do_eval: bool | None = flag(None, "Write eval_results.txt for the dev examples.")
    do_predict: bool | None = flag(None, "Write predictions.")
    input_encoding: str = flag("utf-8", "The files' encoding. gb18030 also reads GBK and GB2312.")
    eval_encoding: str | None = flag(None, "The dev file's, if it is another.")
    predict_encoding: str | None = flag(None, "That of the file to predict, if it is another.")

    max_seq_length: int | None = flag(None, "Tokens in a row. By default, the trained model's or the task's.", least=5)
    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    num_train_epochs: float | None = flag(None, f"Passes over the training file. {_BY_TASK}", least=1e-6, most=1e5)
    learning_rate: float | None = flag(None, f"The peak rate. {_BY_TASK}", least=0)
    warmup_proportion: float = flag(0.1, "The share of the steps in which the rate rises.", least=0, most=1)
    optimizer: str = flag("adamw", OPTIMIZER_HELP, choices=OPTIMIZERS)
    train_batch_size: int | None = flag(None, f"Rows in a step, over all devices. {_BY_TASK}", least=1, most=MAX_BATCH)
    eval_batch_size: int | None = flag(None, f"Rows in an evaluation step, {_FITTING}", least=1, most=MAX_BATCH)
    predict_batch_size: int | None = flag(None, f"Rows in a prediction step, {_FITTING}", least=1, most=MAX_BATCH)
    train_top_layers: int | None = flag(None, "Train only the head and this many of the last layers.", least=0)
    num_runs: int = flag(1, "Train with this many seeds, and report the best and the mean.", least=1, most=1000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningFlags(RunnerFlags, MarkerFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if not self.actions:
            raise FlagError("Pass --do_train, --do_eval or --do_predict, or name a file to use.")
        if self.dry_run and "train" not in self.actions:
            raise FlagError("--dry_run needs --do_train.")
        for split in self.actions:
            if not (self.data_dir or getattr(self, f"{split}_file")):
                raise FlagError(f"--do_{split} needs --{split}_file or --data_dir.")

    @property
    def actions(self) -> list[str]:
        wishes = {split: getattr(self, f"do_{split}") for split in _SPLITS}
        if any(wishes.values()):
            return [split for split, wish in wishes.items() if wish]
        return [split for split, wish in wishes.items() if wish is None and getattr(self, f"{split}_file")]

    def file(self, split: str, recipe: Recipe) -> DataFile | None:
        path = getattr(self, f"{split}_file")
        if split not in self.actions and not (split == "eval" and "train" in self.actions):
            if path:
                _log.info("--%s_file is not used without --do_%s.", split, split)
            return None
        if not path and self.data_dir:
            path = find_split(self.data_dir, split, recipe.file_names.get(split, ()))
        if not path and split in self.actions:
            raise UserError(f"{self.data_dir}: no file's name shows it to be for --do_{split}. Pass --{split}_file.")
        return DataFile(path, getattr(self, f"{split}_encoding", None) or self.input_encoding) if path else None


def run(flags: FineTuningFlags, recipe: Recipe, make_data: Callable[[], "AnyDataSet"]) -> None:
    """`make_data` is called once TensorFlow is started."""
    devices = startup.connect_devices(
        flags, {"output_dir": flags.output_dir}, flags.recompute_activations, flags.dry_run
    )
    from wwm_tf.tasks.fine_tuning import repeated_runs
    from wwm_tf.tasks.fine_tuning.run import FineTuningOptions, FineTuningRun, Splits
    from wwm_tf.training.output_folder import OutputFolder
    from wwm_tf.training.starting_point import ModelPaths

    splits, folder = (
        Splits(*(flags.file(split, recipe) for split in _SPLITS)),
        OutputFolder(flags.output_dir, devices.is_chief, kept_checkpoints=1),
    )
    options, paths = subset(FineTuningOptions, flags), subset(ModelPaths, flags)
    first = FineTuningRun(make_data(), splits, options, paths, folder, devices, flags.chosen_markers)
    if splits.train and flags.num_runs > 1 and not flags.dry_run:
        repeated_runs.repeat(first, flags.num_runs)
    else:
        first.run()

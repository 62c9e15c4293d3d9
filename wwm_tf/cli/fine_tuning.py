"""The flags that the three fine-tuning commands share, and how each of them starts."""

import dataclasses
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from wwm_tf.cli import overwriting, startup
from wwm_tf.cli.flags import FlagError, Need, flag, subset
from wwm_tf.cli.marker_flags import MarkerFlags
from wwm_tf.cli.shared_flags import (
    LOWER_CASE_HELP,
    MAX_BATCH,
    OPTIMIZER_HELP,
    OPTIMIZERS,
    TRAINING,
    RunnerFlags,
    uncompared_flag,
)
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers.data_file import DataFile, find_split
from wwm_tf.tasks.fine_tuning.recipe import Recipe
from wwm_tf.training import folder_layout

if TYPE_CHECKING:
    from wwm_tf.tasks.fine_tuning.task import AnyDataSet

_SPLITS = ("train", "eval", "predict")
_BY_TASK = "By default, the task's."
_FITTING = "over all devices. By default, as many as suit the device."

EVALUATION = Need("a dev file to score", lambda settings: settings.reads("eval") or settings.accepts_flags_for("eval"))
PREDICTION = Need("--do_predict", lambda settings: settings.accepts_flags_for("predict"))
_DEV_FILE = Need("--do_train or --do_eval", EVALUATION.is_met)
_UNNAMED_FILE = Need(
    "a --do_train, --do_eval or --do_predict whose file is not named",
    lambda settings: (
        (TRAINING.is_met(settings) and "train" not in settings.actions)
        or any(settings.reads(split) and not getattr(settings, f"{split}_file") for split in _SPLITS)
    ),
)
_FILE_WITHOUT_ENCODING = Need(
    "a file that has no encoding flag of its own",
    lambda settings: (
        TRAINING.is_met(settings)
        or any(settings.reads(split) and not getattr(settings, f"{split}_encoding") for split in _SPLITS[1:])
    ),
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    train_file: str | None = uncompared_flag(None, "Examples to train on.", needs=TRAINING)
    eval_file: str | None = uncompared_flag(
        None, "Dev examples. They are scored after each epoch, and choose the checkpoint.", needs=_DEV_FILE
    )
    predict_file: str | None = uncompared_flag(
        None, "Examples to predict. Labels in it are scored, and choose nothing.", needs=PREDICTION
    )
    data_dir: str | None = uncompared_flag(
        None, "A folder in which to find the train, dev and test files by their names.", needs=_UNNAMED_FILE
    )
    do_train: bool | None = uncompared_flag(
        None, "Train. Without any of the three do_ flags, each file that is named is used."
    )
    do_eval: bool | None = uncompared_flag(None, "Write eval_results.txt for the dev examples.")
    do_predict: bool | None = uncompared_flag(None, "Write predictions.")
    input_encoding: str = uncompared_flag(
        "utf-8", "The files' encoding. gb18030 also reads GBK and GB2312.", needs=_FILE_WITHOUT_ENCODING
    )
    eval_encoding: str | None = uncompared_flag(None, "The dev file's encoding, if it is another.", needs=EVALUATION)
    predict_encoding: str | None = uncompared_flag(
        None, "The encoding of the file to predict, if it is another.", needs=PREDICTION
    )

    max_seq_length: int | None = flag(
        None, "Tokens in a row. By default the trained model's or the task's, or else one that fits your data.", least=5
    )
    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    num_train_epochs: float | None = uncompared_flag(
        None, f"Passes over the training file. {_BY_TASK}", least=1e-6, most=1e5, needs=TRAINING
    )
    learning_rate: float | None = flag(None, f"The peak rate. {_BY_TASK}", least=0, needs=TRAINING)
    warmup_proportion: float = flag(
        0.1, "The share of the steps in which the rate rises.", least=0, most=1, needs=TRAINING
    )
    optimizer: str = flag("adamw", OPTIMIZER_HELP, choices=OPTIMIZERS, needs=TRAINING)
    train_batch_size: int | None = flag(
        None, f"Rows in a step, over all devices. {_BY_TASK}", least=1, most=MAX_BATCH, needs=TRAINING
    )
    eval_batch_size: int | None = uncompared_flag(
        None, f"Rows in an evaluation step, {_FITTING}", least=1, most=MAX_BATCH, needs=EVALUATION
    )
    predict_batch_size: int | None = uncompared_flag(
        None, f"Rows in a prediction step, {_FITTING}", least=1, most=MAX_BATCH, needs=PREDICTION
    )
    train_top_layers: int | None = flag(
        None, "Train only the head and this many of the last layers.", least=0, needs=TRAINING
    )
    num_runs: int = uncompared_flag(
        1, "Train with this many seeds, and report the best and the mean.", least=1, most=1000, needs=TRAINING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningFlags(RunnerFlags, MarkerFlags, _OwnFlags):
    head_kind: ClassVar[str] = "classifier"

    def __post_init__(self) -> None:
        if not self.actions:
            raise FlagError("Pass --do_train, --do_eval or --do_predict, or name a file to use.")
        for split in self.actions:
            if not (self.data_dir or getattr(self, f"{split}_file")):
                raise FlagError(f"--do_{split} needs --{split}_file or --data_dir.")

    @property
    def actions(self) -> list[str]:
        wishes = {split: getattr(self, f"do_{split}") for split in _SPLITS}
        if any(wishes.values()):
            return [split for split, wish in wishes.items() if wish]
        return [split for split, wish in wishes.items() if wish is None and getattr(self, f"{split}_file")]

    @property
    def written_names(self) -> list[str]:
        trains = "train" in self.actions  # Training further removes all the results of the earlier model.
        splits = [split for split in _SPLITS[1:] if trains or split in self.actions]
        names = [name for split in splits for name in folder_layout.fine_tuning_results(self.head_kind, split)]
        if trains:
            names += folder_layout.WRITTEN_BY_TRAINING
        if trains and self.num_runs > 1:
            names += [f"{folder_layout.RUN_FOLDER_PREFIX}[0-9]*/{name}" for name in names]
            names.append(folder_layout.RUNS_TABLE_FILE)
        return names

    def reads(self, split: str) -> bool:
        """Training also reads the dev file, if there is one."""
        has_dev = split == "eval" and "train" in self.actions and bool(self.eval_file or self.data_dir)
        return split in self.actions or has_dev

    def file(self, split: str, recipe: Recipe) -> DataFile | None:
        path = getattr(self, f"{split}_file")
        if not self.reads(split):
            if path:
                _log.info("--%s_file is not read without --do_%s.", split, split)
            return None
        if not path and self.data_dir and (path := find_split(self.data_dir, split, recipe.file_names.get(split, ()))):
            if (
                "train" in self.actions
                and self.train_file
                and files.canonical(path) == files.canonical(self.train_file)
            ):
                raise UserError(f"{path}: is the --train_file, so --data_dir cannot offer it too. Pass --{split}_file.")
            _log.info("Using %s as --%s_file.", path, split)
        if not path and split in self.actions:
            raise UserError(f"{self.data_dir}: no file's name shows it to be for --do_{split}. Pass --{split}_file.")
        if not path:
            return None
        # A message about the encoding must name a flag that changes this file and no other.
        encoding = getattr(self, f"{split}_encoding", None)
        has_own_flag = split != "train" and (encoding or sum(map(self.reads, _SPLITS)) > 1)
        return DataFile(path, encoding or self.input_encoding, f"{split if has_own_flag else 'input'}_encoding")


def run(flags: FineTuningFlags, recipe: Recipe, make_data: Callable[[], "AnyDataSet"]) -> None:
    """`make_data` is called once TensorFlow is started."""
    devices = startup.connect_devices(
        flags, {"output_dir": flags.output_dir}, flags.recompute_activations, flags.dry_run
    )
    from wwm_tf.tasks.fine_tuning import repeated_runs
    from wwm_tf.tasks.fine_tuning.run import FineTuningOptions, FineTuningRun, Splits
    from wwm_tf.training.output_folder import OutputFolder
    from wwm_tf.training.starting_point import ModelPaths

    chosen = [flags.file(split, recipe) for split in _SPLITS]
    overwriting.check(flags, found={"data_dir": [file.path for file in chosen if file]})
    splits, folder = Splits(*chosen), OutputFolder(flags.output_dir, devices.is_chief, kept_checkpoints=1)
    options, paths = subset(FineTuningOptions, flags), subset(ModelPaths, flags)
    first = FineTuningRun(make_data(), splits, options, paths, folder, devices, flags.chosen_markers)
    if splits.train and flags.num_runs > 1 and not flags.dry_run:
        repeated_runs.repeat(first, flags.num_runs)
    else:
        first.run()

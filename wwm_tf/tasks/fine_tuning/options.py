"""The options that all fine-tuning tasks share."""

import dataclasses
import logging
import os
from collections.abc import Iterable
from typing import Any, ClassVar

from wwm_tf.checkpoints import folder_layout
from wwm_tf.checkpoints.options import TextOptions
from wwm_tf.errors import FlagError, UserError
from wwm_tf.io import files
from wwm_tf.options import Need, Path, option, uncompared_option
from wwm_tf.readers.data_file import DataFile, find_split
from wwm_tf.runtime.options import MAX_BATCH
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.training.options import OPTIMIZER_HELP, OPTIMIZERS, TRAINING, TrainingOptions

SPLITS = ("train", "eval", "predict")
_BY_TASK = "By default, the task's."
_FITTING = "over all devices. By default, as many as suit the device."
EVALUATION = Need("a dev file to score", lambda options: options.reads("eval") or options.accepts_flags_for("eval"))
PREDICTION = Need("--do_predict", lambda options: options.accepts_flags_for("predict"))
_DEV_FILE = Need("--do_train or --do_eval", EVALUATION.is_met)
_UNNAMED_FILE = Need(
    "a --do_train, --do_eval or --do_predict whose file is not named",
    lambda options: (
        (TRAINING.is_met(options) and "train" not in options.actions)
        or any(options.reads(split) and not getattr(options, f"{split}_file") for split in SPLITS)
    ),
)
_FILE_WITHOUT_ENCODING = Need(
    "a file that has no encoding flag of its own",
    lambda options: (
        TRAINING.is_met(options)
        or any(options.reads(split) and not getattr(options, f"{split}_encoding") for split in SPLITS[1:])
    ),
)
_log = logging.getLogger(__name__)

# A file, or its rows. These are mappings: a list of dictionaries, a DataFrame or a Hugging Face data set.
type Examples = Path | Iterable[Any]


def as_file(name: str, examples: Any) -> Path | DataFile:
    """Returns a value for an option such as train_file. Messages call rows in memory `name`."""
    return examples if isinstance(examples, (str, os.PathLike, DataFile)) else DataFile.of_rows(name, examples)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningOptions(TrainingOptions, TextOptions):
    prediction_files: ClassVar[tuple[str, ...]] = ("predictions.jsonl",)  # All that --do_predict may write.

    train_file: str | DataFile | None = uncompared_option(None, "Examples to train on.", needs=TRAINING)
    eval_file: str | DataFile | None = uncompared_option(
        None, "Dev examples. They are scored after each epoch, and choose the checkpoint.", needs=_DEV_FILE
    )
    predict_file: str | DataFile | None = uncompared_option(
        None, "Examples to predict. Labels in it are scored, and choose nothing.", needs=PREDICTION
    )
    data_dir: str | None = uncompared_option(
        None, "A folder in which to find the train, dev and test files by their names.", needs=_UNNAMED_FILE
    )
    do_train: bool | None = uncompared_option(
        None, "Train. Without any of the three do_ flags, each file that is named is used."
    )
    do_eval: bool | None = uncompared_option(None, "Write eval_results.txt for the dev examples.")
    do_predict: bool | None = uncompared_option(None, "Write predictions.")
    input_encoding: str = uncompared_option(
        "utf-8", "The files' encoding. gb18030 also reads GBK and GB2312.", needs=_FILE_WITHOUT_ENCODING
    )
    eval_encoding: str | None = uncompared_option(None, "The dev file's encoding, if it is another.", needs=EVALUATION)
    predict_encoding: str | None = uncompared_option(
        None, "The encoding of the file to predict, if it is another.", needs=PREDICTION
    )

    max_seq_length: int | None = option(
        None, "Tokens in a row. By default the trained model's or the task's, or else one that fits your data.", least=5
    )
    num_train_epochs: float | None = uncompared_option(
        None, f"Passes over the training file. {_BY_TASK}", least=1e-6, most=1e5, needs=TRAINING
    )
    learning_rate: float | None = option(None, f"The peak rate. {_BY_TASK}", least=0, needs=TRAINING)
    warmup_proportion: float = option(
        0.1, "The share of the steps in which the rate rises.", least=0, most=1, needs=TRAINING
    )
    optimizer: str = option("adamw", OPTIMIZER_HELP, choices=OPTIMIZERS, needs=TRAINING)
    train_batch_size: int | None = option(
        None, f"Rows in a step, over all devices. {_BY_TASK}", least=1, most=MAX_BATCH, needs=TRAINING
    )
    eval_batch_size: int | None = uncompared_option(
        None, f"Rows in an evaluation step, {_FITTING}", least=1, most=MAX_BATCH, needs=EVALUATION
    )
    predict_batch_size: int | None = uncompared_option(
        None, f"Rows in a prediction step, {_FITTING}", least=1, most=MAX_BATCH, needs=PREDICTION
    )
    train_top_layers: int | None = option(
        None, "Train only the head and this many of the last layers.", least=0, needs=TRAINING
    )
    num_runs: int = uncompared_option(
        1, "Train with this many seeds, and report the best and the mean.", least=1, most=1000, needs=TRAINING
    )

    def __post_init__(self) -> None:
        if not self.actions:
            raise FlagError("Pass --do_train, --do_eval or --do_predict, or name a file to use.")
        for split in self.actions:
            if not (self.data_dir or getattr(self, f"{split}_file")):
                raise FlagError(f"--do_{split} needs --{split}_file or --data_dir.")

    @property
    def actions(self) -> list[str]:
        wishes = {split: getattr(self, f"do_{split}") for split in SPLITS}
        if any(wishes.values()):
            return [split for split, wish in wishes.items() if wish]
        return [split for split, wish in wishes.items() if wish is None and getattr(self, f"{split}_file")]

    @property
    def written_names(self) -> list[str]:
        trains = "train" in self.actions  # Training further removes all the results of the earlier model.
        splits = [split for split in SPLITS[1:] if trains or split in self.actions]
        names = [name for split in splits for name in self.result_names(split)]
        if trains:
            names += folder_layout.written_by_training()
        if trains and self.num_runs > 1:
            names += [f"{folder_layout.RUN_FOLDER_PREFIX}[0-9]*/{name}" for name in names]
            names.append(folder_layout.RUNS_TABLE_FILE)
        return names

    def reads(self, split: str) -> bool:
        """Training also reads the dev file, if there is one."""
        has_dev = split == "eval" and "train" in self.actions and bool(self.eval_file or self.data_dir)
        return split in self.actions or has_dev

    def file(self, split: str) -> DataFile | None:
        path = getattr(self, f"{split}_file")
        if not self.reads(split):
            if path:
                _log.info("--%s_file is not read without --do_%s.", split, split)
            return None
        if isinstance(path, DataFile):  # Rows that a Python program has passed.
            return path
        if (
            not path
            and self.data_dir
            and (path := find_split(self.data_dir, split, self.preset_recipe.file_names.get(split, ())))
        ):
            if (
                "train" in self.actions
                and isinstance(self.train_file, str)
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
        has_own_flag = split != "train" and (encoding or sum(map(self.reads, SPLITS)) > 1)
        return DataFile(path, encoding or self.input_encoding, f"{split if has_own_flag else 'input'}_encoding")

    @property
    def preset_recipe(self) -> Recipe:
        """The defaults of the data set that --task_name names, or else those for a user's own data."""
        raise NotImplementedError

    def result_names(self, split: str) -> tuple[str, ...]:
        """Returns the names of the files that are written for "eval" or "predict"."""
        scores = (f"{split}_results.txt", f"{split}_report.txt")
        return (*scores, *self.prediction_files) if split == "predict" else scores

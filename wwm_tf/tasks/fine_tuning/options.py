"""The options that all fine-tuning tasks share."""

import dataclasses
import functools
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
RUN_SCORES_FILE = "scores.json"  # Each of several runs keeps this, so that it is not scored again.
_BY_TASK = "The default depends on the task."
_SPLIT_FILE = Need("--do_train", lambda options: TRAINING.is_met(options) or options.eval_fraction)
_NO_DEV_FILE = Need("a command without --eval_file", lambda options: not options.eval_file)
_OWN_DEV_FILE = Need("a command without --eval_fraction", lambda options: not options.eval_fraction)
EVALUATION = Need("a dev file to score", lambda options: options.reads("eval") or options.accepts_flags_for("eval"))
PREDICTION = Need("--do_predict", lambda options: options.accepts_flags_for("predict"))
_UNNAMED_FILE = Need(
    "a split that has no --train_file, --eval_file or --predict_file",
    lambda options: _lacks(options, "file") or (TRAINING.is_met(options) and "train" not in options.actions),
)
_FILE_WITHOUT_ENCODING = Need(
    "a file that has no encoding flag of its own",
    lambda options: _lacks(options, "encoding") or TRAINING.is_met(options),
)
training_option = functools.partial(option, needs=TRAINING)
_batch_size_option = functools.partial(uncompared_option, None, least=1, most=MAX_BATCH)
_log = logging.getLogger(__name__)

# A file, or its rows. These are mappings: a list of dictionaries, a DataFrame or a Hugging Face data set.
type Examples = Path | Iterable[Any]


def as_file(name: str, examples: Any) -> Path | DataFile:
    """Returns a value for an option such as train_file. Messages call rows in memory `name`."""
    return examples if isinstance(examples, (str, os.PathLike, DataFile)) else DataFile.of_rows(name, examples)


def _lacks(options: Any, suffix: str) -> bool:
    """Tells whether some split is read without an option of its own, such as eval_file for the suffix "file"."""
    return any(options.reads(split) and not getattr(options, f"{split}_{suffix}", None) for split in SPLITS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningOptions(TrainingOptions, TextOptions):
    prediction_files: ClassVar[tuple[str, ...]] = ("predictions.jsonl",)  # All that --do_predict may write.

    train_file: str | DataFile | None = uncompared_option(None, "The examples to train on.", needs=_SPLIT_FILE)
    eval_file: str | DataFile | None = uncompared_option(
        None,
        "The dev examples. They are scored after each epoch, and the best checkpoint is chosen by them.",
        needs=Need("--do_train or --do_eval", EVALUATION.is_met),
    )
    eval_fraction: float | None = option(
        None,
        "Set this share of the training file aside as dev examples. Each label keeps its share, and equal texts "
        "stay on one side.",
        least=1e-4,
        most=0.5,
        needs=[Need("--do_train or --do_eval", EVALUATION.is_met), _NO_DEV_FILE],
    )
    predict_file: str | DataFile | None = uncompared_option(
        None, "The examples to predict. If they have labels, they are also scored.", needs=PREDICTION
    )
    data_dir: str | None = uncompared_option(
        None, "A folder or zip in which to find the train, dev and test files by their names.", needs=_UNNAMED_FILE
    )
    do_train: bool | None = uncompared_option(None, "Train. Without any do_ flag, every file that is named is used.")
    do_eval: bool | None = uncompared_option(None, "Score the dev examples, and write eval_results.txt.")
    do_predict: bool | None = uncompared_option(None, "Write predictions.")
    input_encoding: str = uncompared_option(
        "utf-8", "The encoding of the files. gb18030 also reads GBK and GB2312.", needs=_FILE_WITHOUT_ENCODING
    )
    eval_encoding: str | None = uncompared_option(
        None, "Overrides --input_encoding for --eval_file.", needs=[EVALUATION, _OWN_DEV_FILE]
    )
    predict_encoding: str | None = uncompared_option(None, "The same for --predict_file.", needs=PREDICTION)

    max_seq_length: int | None = option(
        None,
        "The most tokens in a sequence. For training, the default comes from the task and your data. "
        "For prediction, it is the length that was used in training.",
        least=5,
    )
    num_train_epochs: float | None = uncompared_option(
        None, f"The number of passes over the training file. {_BY_TASK}", least=1e-6, most=1e5, needs=TRAINING
    )
    learning_rate: float | None = training_option(None, f"The peak learning rate. {_BY_TASK}", least=0)
    warmup_proportion: float = training_option(0.1, "The share of the steps that are warm-up.", least=0, most=1)
    optimizer: str | None = training_option(None, f"{OPTIMIZER_HELP} {_BY_TASK}", choices=OPTIMIZERS)
    train_batch_size: int | None = training_option(None, f"The global batch size. {_BY_TASK}", least=1, most=MAX_BATCH)
    eval_batch_size: int | None = _batch_size_option(
        "The global batch size for evaluation. The default depends on the device.", needs=EVALUATION
    )
    predict_batch_size: int | None = _batch_size_option("The same for prediction.", needs=PREDICTION)
    train_top_layers: int | None = training_option(None, "Train only the head and this many top layers.", least=0)
    num_runs: int = uncompared_option(
        1, "Train with this many seeds, and report the best and the mean score.", least=1, most=1000, needs=TRAINING
    )

    def __post_init__(self) -> None:
        if not self.actions:
            raise FlagError("Pass --do_train, --do_eval or --do_predict, or name a file to use.")
        for split in self.actions:
            if not (self.data_dir or self._named_file(split)):
                flag = "eval_fraction" if self._source(split) != split else f"do_{split}"
                raise FlagError(f"--{flag} needs --{self._source(split)}_file or --data_dir.")

    @property
    def actions(self) -> list[str]:
        wishes = {split: getattr(self, f"do_{split}") for split in SPLITS}
        if any(wishes.values()):
            return [split for split, wish in wishes.items() if wish]
        return [split for split, wish in wishes.items() if wish is None and self._named_file(split)]

    @property
    def written_names(self) -> list[str]:
        if "train" not in self.actions:
            return [name for split in self.actions for name in self.result_names(split)]
        return self.names_for_several_runs if self.num_runs > 1 else self._names_for_one_run

    @property
    def _names_for_one_run(self) -> list[str]:
        """Training further removes all the results of the earlier model."""
        return [*self.result_names("eval"), *self.result_names("predict"), *folder_layout.written_by_training()]

    @property
    def names_for_several_runs(self) -> list[str]:
        """Returns glob patterns for what --num_runs writes in its folder."""
        names = self._names_for_one_run
        of_runs = (f"{folder_layout.RUN_FOLDER_PREFIX}[0-9]*/{name}" for name in (*names, RUN_SCORES_FILE))
        return [*names, *of_runs, folder_layout.RUNS_TABLE_FILE]

    def reads(self, split: str) -> bool:
        """Tells whether the split's file is read. Training also reads the dev file, if there is one."""
        has_dev = split == "eval" and "train" in self.actions and bool(self._named_file(split) or self.data_dir)
        return split in self.actions or has_dev

    def _source(self, split: str) -> str:
        """Returns the split whose file holds this split's examples."""
        return "train" if split == "eval" and self.eval_fraction else split

    def _named_file(self, split: str) -> str | DataFile | None:
        return getattr(self, f"{self._source(split)}_file")

    def data_files(self) -> dict[str, DataFile]:
        """Returns the file of each split that is read. With --eval_fraction, that of "eval" is the training file."""
        sources = {split: self._source(split) for split in SPLITS if self.reads(split)}
        for split in SPLITS:
            if getattr(self, f"{split}_file") and split not in sources.values():
                _log.info("--%s_file is not read without --do_%s.", split, split)
        found = {source: self.file(source) for source in dict.fromkeys(sources.values())}
        return {split: file for split, source in sources.items() if (file := found[source])}

    def file(self, split: str) -> DataFile | None:
        path = getattr(self, f"{split}_file")
        if isinstance(path, DataFile):  # Rows that a Python program has passed.
            return path
        if not path and self.data_dir:
            if path := find_split(self.data_dir, split, self.preset_recipe.file_names.get(split, ())):
                trained = self.train_file if "train" in self.actions else None
                if isinstance(trained, str) and files.canonical(path) == files.canonical(trained):
                    raise UserError(f"{path}: is the --train_file, so it cannot be scored too. Pass --{split}_file.")
                _log.info("Using %s as --%s_file.", path, split)
            elif split in map(self._source, self.actions):
                raise UserError(f"{self.data_dir}: no file has a usual name for --do_{split}. Pass --{split}_file.")
        if not path:
            return None
        # A message about the encoding must name a flag that changes this file and no other.
        encoding = getattr(self, f"{split}_encoding", None)
        has_own_flag = split != "train" and (encoding or sum(map(self.reads, SPLITS)) > 1)
        return DataFile(path, encoding or self.input_encoding, f"{split if has_own_flag else 'input'}_encoding")

    @property
    def preset_recipe(self) -> Recipe:
        """Returns the defaults of the data set that --task_name names, or else those for a user's own data."""
        raise NotImplementedError

    def result_names(self, split: str) -> tuple[str, ...]:
        """Returns the names of the files that are written for "eval" or "predict"."""
        scores = (f"{split}_results.txt", f"{split}_report.txt")
        return (*scores, *self.prediction_files) if split == "predict" else scores

"""Pre-trains or evaluates a model on records."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import FlagError, Need, flag, subset
from wwm_tf.cli.shared_flags import (
    MAX_BATCH,
    OPTIMIZER_HELP,
    OPTIMIZERS,
    TRAINING,
    RecipeFlags,
    RunnerFlags,
    uncompared_flag,
)
from wwm_tf.pretraining.recipes import EXTENSIONS
from wwm_tf.training import folder_layout

_EVALUATION = Need("--do_eval or --eval_file", lambda settings: settings.eval_file or settings.do_eval is not None)
_TRAINING_OR_NO_EVAL_FILE = Need(
    "--do_train, because only --eval_file is scored",
    lambda settings: not settings.eval_file or TRAINING.is_met(settings),
)


def _recipe(name: str) -> Need:
    return Need(f"--recipe={name}", lambda settings: settings.recipe == name)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    input_file: str | None = uncompared_flag(
        None, "Records to train on: files, folders or globs, separated by commas.", needs=_TRAINING_OR_NO_EVAL_FILE
    )
    eval_file: str | None = uncompared_flag(None, "Held-out records, scored at the start and at each save.")
    do_train: bool | None = uncompared_flag(None, "Train.")
    do_eval: bool | None = uncompared_flag(None, "Write eval_results.txt, from --eval_file or else from --input_file.")

    optimizer: str | None = flag(None, f"By default lamb. {OPTIMIZER_HELP}", choices=OPTIMIZERS, needs=TRAINING)
    learning_rate: float | None = flag(
        None, "The peak rate. By default it suits the optimizer.", least=0, needs=TRAINING
    )
    train_batch_size: int | None = flag(
        None, "Records in a step, over all devices. By default 32.", least=1, most=MAX_BATCH, needs=TRAINING
    )
    num_train_steps: int | None = uncompared_flag(
        None, "Steps in all. By default, one pass over the records.", least=1, needs=TRAINING
    )
    num_warmup_steps: int | None = uncompared_flag(
        None, "Steps of rising learning rate. By default, a tenth.", least=0, needs=TRAINING
    )
    eval_batch_size: int | None = uncompared_flag(
        None,
        "Records in an evaluation step, over all devices. By default 8, or one a device.",
        least=1,
        most=MAX_BATCH,
        needs=_EVALUATION,
    )
    max_eval_steps: int = uncompared_flag(100, "The most steps in one evaluation.", least=1, needs=_EVALUATION)
    max_seq_length: int | None = uncompared_flag(
        None, "Read from the records. If given, it is checked against them.", least=1
    )
    max_predictions_per_seq: int | None = uncompared_flag(
        None, "Read from the records, and checked against them.", least=1
    )

    glyph_files: str | None = flag(
        None, "For a new ChineseBERT: three fonts or .npy files, separated by commas.", needs=_recipe("chinesebert")
    )
    extension_size: str | None = uncompared_flag(
        None, "For a new exBERT: its module. By default s3.", choices=EXTENSIONS, needs=_recipe("exbert")
    )
    train_extension_only: bool | None = flag(
        None, "Leave exBERT's base as it is, which is the default.", needs=TRAINING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(RunnerFlags, RecipeFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if not (self.do_train or self.do_eval):
            raise FlagError("Pass --do_train, --do_eval or both.")
        if not self.input_file and (self.do_train or not self.eval_file):
            raise FlagError("--input_file is required.")
        if self.extension_size and self.extension_config_file:
            raise FlagError("Pass either --extension_size or --extension_config_file.")

    @property
    def actions(self) -> list[str]:
        return [action for action in ("train", "eval") if getattr(self, f"do_{action}")]

    @property
    def written_names(self) -> list[str]:
        return [*folder_layout.PRETRAINING_RESULTS, *(folder_layout.WRITTEN_BY_TRAINING if self.do_train else ())]


def run(flags: Flags) -> None:
    paths = {name: getattr(flags, name) for name in ("input_file", "eval_file", "output_dir")}
    devices = startup.connect_devices(flags, paths, flags.recompute_activations, flags.dry_run)
    from wwm_tf.pretraining.options import PretrainingOptions
    from wwm_tf.pretraining.run import PretrainingRun
    from wwm_tf.training.output_folder import OutputFolder
    from wwm_tf.training.starting_point import ModelPaths

    options, model_paths = subset(PretrainingOptions, flags), subset(ModelPaths, flags)
    PretrainingRun(options, model_paths, OutputFolder(flags.output_dir, devices.is_chief), devices).run()

"""Pre-trains or evaluates a model on records."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import FlagError, flag, subset
from wwm_tf.cli.shared_flags import MAX_BATCH, OPTIMIZER_HELP, OPTIMIZERS, RecipeFlags, RunnerFlags
from wwm_tf.pretraining.recipes import EXTENSIONS


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    input_file: str | None = flag(None, "Records to train on: files, folders or globs, separated by commas.")
    eval_file: str | None = flag(None, "Held-out records, scored at the start and at each save.")
    do_train: bool = flag(False, "Train.")
    do_eval: bool = flag(False, "Write eval_results.txt, from --eval_file or else from --input_file.")

    optimizer: str | None = flag(None, f"By default lamb. {OPTIMIZER_HELP}", choices=OPTIMIZERS)
    learning_rate: float | None = flag(None, "The peak rate. By default it suits the optimizer.", least=0)
    train_batch_size: int | None = flag(
        None, "Records in a step, over all devices. By default 32.", least=1, most=MAX_BATCH
    )
    num_train_steps: int | None = flag(None, "Steps in all. By default, one pass over the records.", least=1)
    num_warmup_steps: int | None = flag(None, "Steps of rising learning rate. By default, a tenth.", least=0)
    eval_batch_size: int | None = flag(
        None, "Records in an evaluation step, over all devices. By default 8, or one a device.", least=1, most=MAX_BATCH
    )
    max_eval_steps: int = flag(100, "The most steps in one evaluation.", least=1)
    max_seq_length: int | None = flag(None, "Read from the records. If given, it is checked against them.", least=1)
    max_predictions_per_seq: int | None = flag(None, "Likewise.", least=1)

    glyph_files: str | None = flag(None, "For a new ChineseBERT: three fonts or .npy files, separated by commas.")
    extension_size: str | None = flag(None, "For a new exBERT: its module. By default s3.", choices=EXTENSIONS)
    train_extension_only: bool | None = flag(None, "Leave exBERT's base as it is, which is the default.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(RunnerFlags, RecipeFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if not (self.do_train or self.do_eval):
            raise FlagError("Pass --do_train, --do_eval or both.")
        if not self.input_file and (self.do_train or not self.eval_file):
            raise FlagError("--input_file is required.")
        if self.dry_run and not self.do_train:
            raise FlagError("--dry_run needs --do_train.")
        for name, recipe in (("glyph_files", "chinesebert"), ("extension_size", "exbert")):
            if getattr(self, name) and self.recipe != recipe:
                raise FlagError(f"--{name} needs --recipe={recipe}.")
        if self.extension_size and self.extension_config_file:
            raise FlagError("Pass either --extension_size or --extension_config_file.")


def run(flags: Flags) -> None:
    paths = {name: getattr(flags, name) for name in ("input_file", "eval_file", "output_dir")}
    devices = startup.connect_devices(flags, paths, flags.recompute_activations, flags.dry_run)
    from wwm_tf.pretraining.options import PretrainingOptions
    from wwm_tf.pretraining.run import PretrainingRun
    from wwm_tf.training.output_folder import OutputFolder
    from wwm_tf.training.starting_point import ModelPaths

    options, model_paths = subset(PretrainingOptions, flags), subset(ModelPaths, flags)
    PretrainingRun(options, model_paths, OutputFolder(flags.output_dir, devices.is_chief), devices).run()

"""The long jobs, as both a command and its Python function run them.

TensorFlow takes seconds to import and reads its settings then, so each job imports it once its options are known.
"""

from typing import Any

from wwm_tf import startup
from wwm_tf.checkpoints import overwriting
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.comparison.options import ComparisonOptions
from wwm_tf.tasks.distillation.options import DistillationOptions
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.task import Task
from wwm_tf.training.options import TrainingOptions


def create_pretraining_data(options: CreationOptions) -> dict[str, int]:
    from wwm_tf.pretraining.create.run import create

    return create(options)


def pretrain(options: PretrainingOptions) -> bool:
    """Returns whether this process now has a trained model in its output folder. So does `finetune`."""
    with options.tensorflow_started(options.dry_run):
        from wwm_tf.pretraining.run import PretrainingRun

        folder, devices = _connect(options, "input_file", "eval_file")
        PretrainingRun(options, folder, devices).run()
    return devices.is_chief and "train" in options.actions and not options.dry_run


def finetune(task: Task, options: FineTuningOptions) -> bool:
    """With `DistillationOptions`, it distils."""
    with options.tensorflow_started(options.dry_run):
        from wwm_tf.tasks.comparison import seeds
        from wwm_tf.tasks.distillation.run import DistillationRun
        from wwm_tf.tasks.fine_tuning.run import FineTuningRun

        folder, devices = _connect(options, kept_checkpoints=1)
        kind: Any = DistillationRun if isinstance(options, DistillationOptions) else FineTuningRun
        run = kind(task, options, splits := _data_files(options), folder, devices)
        if "train" in splits and options.num_runs > 1 and not options.dry_run:
            seeds.repeat(run)
        else:
            run.run()
    return devices.is_chief and "train" in splits and not options.dry_run


def compare(options: ComparisonOptions) -> dict[str, Any] | None:
    """Returns the content of comparison.json, if this process has written it."""
    with options.tensorflow_started(options.dry_run):
        from wwm_tf.tasks.comparison import run

        folder, devices = _connect(options, kept_checkpoints=1)
        return run.compare(options, _data_files(options), folder, devices)


def _data_files(options: FineTuningOptions) -> dict[str, DataFile]:
    splits = options.data_files()
    overwriting.check(options, found={"data_dir": [file.path for file in splits.values() if file.json_lines is None]})
    return splits


def _connect(options: TrainingOptions, *record_options: str, kept_checkpoints: int = 5) -> tuple[Any, Any]:
    """Returns the output folder and the devices. `record_options` name the files that a TPU's workers open."""
    from wwm_tf.runtime import connection
    from wwm_tf.training.output_folder import OutputFolder

    startup.check_not_forked()
    connection.check_reachable(options, {name: getattr(options, name) for name in (*record_options, "output_dir")})
    devices = connection.connect(options, options.recompute_activations, options.dry_run)
    return OutputFolder(options.output_dir, devices.is_chief, kept_checkpoints), devices

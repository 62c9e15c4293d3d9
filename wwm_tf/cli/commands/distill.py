"""Trains a small, fast model to give the results of a fine-tuned one."""

import os
from collections.abc import Sequence

from wwm_tf import catalog, jobs
from wwm_tf.cli import flags
from wwm_tf.errors import FlagError
from wwm_tf.tasks.distillation.options import DistillationOptions, of_task, task_of

Options = DistillationOptions


def options_for(arguments: Sequence[str]) -> type[DistillationOptions]:
    if (task := flags.value_in(arguments, "task").lower()) in catalog.TASKS:
        return of_task(task)
    if teacher := flags.value_in(arguments, "teacher", may_be_first=True):
        return of_task(task_of(os.path.expanduser(teacher)))
    if flags.asks_for_help(arguments):
        return DistillationOptions
    raise FlagError("Name the teacher first, as in wwm-tf distill classifier --train_file=train.csv.")


def run(options: DistillationOptions) -> None:
    (task,) = (task for task in catalog.tasks().values() if isinstance(options, task.options))
    jobs.finetune(task, options)

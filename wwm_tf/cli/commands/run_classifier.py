"""Trains, evaluates or runs a classifier of texts or pairs."""

from wwm_tf import jobs
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.classification.task import TASK

Options = ClassificationOptions


def run(options: ClassificationOptions) -> None:
    jobs.finetune(TASK, options)

"""Trains, evaluates or runs a tagger of named entities."""

from wwm_tf import jobs
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.tagging.task import TASK

Options = TaggingOptions


def run(options: TaggingOptions) -> None:
    jobs.finetune(TASK, options)

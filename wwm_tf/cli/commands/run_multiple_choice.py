"""Trains, evaluates or runs a model that answers multiple-choice questions."""

from wwm_tf import jobs
from wwm_tf.tasks.multiple_choice.options import MultipleChoiceOptions
from wwm_tf.tasks.multiple_choice.task import TASK

Options = MultipleChoiceOptions


def run(options: MultipleChoiceOptions) -> None:
    jobs.finetune(TASK, options)

"""Trains, evaluates or runs a model that answers questions from a passage."""

from wwm_tf import jobs
from wwm_tf.tasks.question_answering.options import QuestionAnsweringOptions
from wwm_tf.tasks.question_answering.task import TASK

Options = QuestionAnsweringOptions


def run(options: QuestionAnsweringOptions) -> None:
    jobs.finetune(TASK, options)

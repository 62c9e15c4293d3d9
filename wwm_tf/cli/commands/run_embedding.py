"""Trains, evaluates or runs a model of sentence embeddings."""

from wwm_tf import jobs
from wwm_tf.tasks.embedding.options import EmbeddingOptions
from wwm_tf.tasks.embedding.task import TASK

Options = EmbeddingOptions


def run(options: EmbeddingOptions) -> None:
    jobs.finetune(TASK, options)

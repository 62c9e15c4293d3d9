"""Sentence embeddings give each text one vector."""

from wwm_tf.tasks.embedding.columns import PairColumns
from wwm_tf.tasks.embedding.head import EmbeddingHead
from wwm_tf.tasks.embedding.options import EmbeddingOptions
from wwm_tf.tasks.task import Task

TASK = Task(
    package="wwm_tf.tasks.embedding",
    method="embed",
    command="wwm-tf run_embedding",
    head_type=EmbeddingHead,
    options=EmbeddingOptions,
    file_options=PairColumns,
    files_class="data_set:EmbeddingFiles",
    processor_class="processor:EmbeddingProcessor",
    model_class="model:SentenceEncoder",
)

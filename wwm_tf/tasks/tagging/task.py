"""Tagging finds the named entities of a sentence, by giving each character a tag or each span a score."""

from wwm_tf.tasks.tagging.head import TaggerConfig
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.tagging.sentence_format import TagOptions
from wwm_tf.tasks.task import Task

TASK = Task(
    package="wwm_tf.tasks.tagging",
    method="tag",
    command="run_ner.py",
    head_type=TaggerConfig,
    options=TaggingOptions,
    file_options=TagOptions,
    files_class="data_set:TaggingFiles",
    processor_class="processor:for_head",
    model_class="model:for_head",
    check_class="check:EntityCheck",
)

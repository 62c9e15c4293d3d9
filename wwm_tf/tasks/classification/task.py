"""Classification gives a text, or a pair of texts, one label, several labels or a score."""

from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.options import ClassificationOptions, LabelOptions
from wwm_tf.tasks.task import Task

TASK = Task(
    package="wwm_tf.tasks.classification",
    method="classify",
    command="run_classifier.py",
    head_type=ClassifierConfig,
    options=ClassificationOptions,
    file_options=LabelOptions,
    files_class="data_set:ClassificationFiles",
    processor_class="processor:ClassificationProcessor",
    model_class="model:for_head",
    check_class="check:LabelCheck",
)

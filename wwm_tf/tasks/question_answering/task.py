"""Question answering finds the span of a passage that answers a question."""

from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.options import QuestionAnsweringOptions
from wwm_tf.tasks.task import Task

TASK = Task(
    package="wwm_tf.tasks.question_answering",
    method="answer",
    command="run_squad.py",
    head_type=AnswerHeadConfig,
    options=QuestionAnsweringOptions,
    files_class="data_set:QuestionFiles",
    processor_class="processor:QuestionProcessor",
    model_class="model:BertForAnswers",
    check_class="check:AnswerCheck",
)

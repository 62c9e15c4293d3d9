"""Multiple choice picks one of a question's choices."""

from wwm_tf.tasks.multiple_choice.head import ChoiceHead
from wwm_tf.tasks.multiple_choice.options import AnswerOptions, MultipleChoiceOptions
from wwm_tf.tasks.task import Task

TASK = Task(
    package="wwm_tf.tasks.multiple_choice",
    method="choose",
    command="wwm-tf run_multiple_choice",
    head_type=ChoiceHead,
    options=MultipleChoiceOptions,
    file_options=AnswerOptions,
    files_class="data_set:ChoiceFiles",
    processor_class="processor:ChoiceProcessor",
    model_class="model:BertChooser",
    check_class="check:ChoiceCheck",
)

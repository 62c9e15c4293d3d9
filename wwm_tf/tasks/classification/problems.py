"""The table of the kinds of label."""

from typing import Any

from wwm_tf.tasks.classification.multi_label import MultiLabel
from wwm_tf.tasks.classification.problem import Problem
from wwm_tf.tasks.classification.regression import Regression
from wwm_tf.tasks.classification.single_label import SingleLabel

# The keys are the values of --problem_type, and of each head's `problem_type`.
PROBLEMS: dict[str, Problem[Any, Any]] = {
    "single_label": SingleLabel(),
    "multi_label": MultiLabel(),
    "regression": Regression(),
}

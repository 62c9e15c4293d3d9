"""Puts the teacher's and the student's score, size and speed side by side."""

import dataclasses
import math
import time

import tf_keras

from wwm_tf.checkpoints import names
from wwm_tf.modeling import weights
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.scores import aligned


@dataclasses.dataclass(frozen=True)
class Figures:
    layers: int
    parameters: int
    examples_per_second: float
    score: float | None


def parameter_count(model: tf_keras.Model) -> int:
    variables = weights.by_name(model)
    return sum(math.prod(variables[name].shape) for name in names.without_optimizer_state(variables))


def timed(predictor: Predictor, rows: Rows) -> tuple[list[Outputs], float]:
    """Returns the outputs, and the seconds that they took. Tracing and compiling are not counted."""
    next(predictor.each(rows))
    started = time.perf_counter()
    return predictor(rows), time.perf_counter() - started


def table(teacher: Figures, student: Figures, metric: str) -> str:
    lines = [["", "teacher", "student", "student / teacher"]]

    def add(title: str, first: float, second: float, form: str, ratio_form: str = ".1%") -> None:
        lines.append(
            [title, f"{first:{form}}", f"{second:{form}}", f"{second / first:{ratio_form}}" if first > 0 else ""]
        )

    if teacher.score is not None and student.score is not None:
        add(f"dev {metric.removeprefix('eval_')}", teacher.score, student.score, ".4f")
    add("layers", teacher.layers, student.layers, "d")
    add("parameters", teacher.parameters, student.parameters, ",d")
    add("MB in float32", teacher.parameters * 4e-6, student.parameters * 4e-6, ",.1f")
    add("examples a second", teacher.examples_per_second, student.examples_per_second, ",.1f", ".2f")
    return aligned(lines)

"""Scores a file of predictions by the task's official metric."""

import dataclasses

from wwm_tf import catalog
from wwm_tf.options import REQUIRED, choices_of, fields_of, option
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.task import Task

USES_GPUS = False
_TASKS: list[Task] = list(catalog.tasks().values())
_TASK_NAMES = [fields_of(task.options).get("task_name") for task in _TASKS]
# Each task's options for reading its files. A subclass must come before its base.
_FILE_OPTIONS = sorted({task.file_options for task in _TASKS} - {object}, key=lambda kind: -len(kind.__mro__))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(*_FILE_OPTIONS):  # type: ignore[misc]
    eval_file: str = option(REQUIRED, "The examples, with their answers, entities or labels.", positional=True)
    predictions_file: str = option(
        REQUIRED, "A runner's predictions.json or predictions.jsonl, or a CJRC submission.", positional=True
    )
    task_name: str | None = option(
        None,
        "A known data set. By default, the files decide the metric.",
        choices=[name for field in _TASK_NAMES if field for name in choices_of(field)],
    )
    input_encoding: str = option("utf-8", "The encoding of the examples. The predictions are in UTF-8.")


def run(options: Options) -> None:
    from wwm_tf.tasks import prediction_scoring

    truth, predicted = DataFile(options.eval_file, options.input_encoding), DataFile(options.predictions_file)
    names = {"task_name", *(name for kind in _FILE_OPTIONS for name in fields_of(kind))}
    given = {name: value for name, value in vars(options).items() if name in names and value is not None}
    print(prediction_scoring.score(truth, predicted, given).report, end="")

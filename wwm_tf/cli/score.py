"""Scores a file of predictions by the task's official metric."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, flag, subset
from wwm_tf.cli.run_ner import TagFlags
from wwm_tf.cli.shared_flags import TableFlags
from wwm_tf.readers.columns import ColumnFlags
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.classification import presets as classification
from wwm_tf.tasks.question_answering import presets as reading
from wwm_tf.tasks.tagging import presets as tagging
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    eval_file: str = flag(REQUIRED, "The examples, with their answers, entities or labels.", positional=True)
    predictions_file: str = flag(
        REQUIRED, "A runner's predictions.json or predictions.jsonl, or a CJRC submission.", positional=True
    )
    task_name: str | None = flag(
        None,
        "By default, the files pick the metric.",
        choices=[*reading.PRESETS, *classification.PRESETS, *tagging.PRESETS],
    )
    input_encoding: str = flag("utf-8", "The encoding of the examples. The predictions are in UTF-8.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(TableFlags, TagFlags, _OwnFlags):
    pass


def run(flags: Flags) -> None:
    startup.import_tensorflow_for_urls(flags.eval_file, flags.predictions_file)
    from wwm_tf.tasks import prediction_scoring

    truth, predicted = DataFile(flags.eval_file, flags.input_encoding), DataFile(flags.predictions_file)
    file_format = SentenceFormat(**vars(subset(ColumnFlags, flags)), **vars(subset(TagFlags, flags)))
    print(prediction_scoring.score(truth, predicted, flags.task_name, file_format).report, end="")

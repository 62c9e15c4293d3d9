"""Scores a file of predictions that already exists. Needs no TensorFlow."""

import logging
from collections.abc import Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnFlags, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import read_texts
from wwm_tf.tasks.classification import metrics as classification
from wwm_tf.tasks.classification import presets as classification_presets
from wwm_tf.tasks.fine_tuning.scores import Scores
from wwm_tf.tasks.question_answering import metrics as reading
from wwm_tf.tasks.question_answering import presets as reading_presets
from wwm_tf.tasks.question_answering.questions import read_questions
from wwm_tf.tasks.tagging import metrics as tagging
from wwm_tf.tasks.tagging.sentences import read_sentences

_log = logging.getLogger(__name__)


def score(truth: DataFile, predicted: DataFile, task_name: str | None, columns: ColumnFlags) -> Scores:
    """The form of the predictions tells the kind of task."""
    values = [value for _, value in predicted.json_values(predicted.lines())]
    keys = values[0].keys() if isinstance(values[0], dict) else ()
    if "text" in keys and "entities" in keys:
        wanted, found = (read_sentences(file, needs_entities=True) for file in (truth, predicted))
        _check_aligned(truth, predicted, wanted, found)
        return tagging.score([item.entities or () for item in wanted], [item.entities or () for item in found])
    if "text" in keys and "label" in keys:
        preset = classification_presets.PRESETS.get(task_name or "", classification_presets.OWN_DATA)
        guesses = read_texts(predicted, ColumnFlags(), Expected(needs_labels=True))
        examples = preset.read(truth, columns, Expected(True, takes_pairs=guesses[0].text_b is not None))
        _check_aligned(truth, predicted, examples, guesses)
        return classification.score([item.label or "" for item in examples], [item.label or "" for item in guesses])
    return _score_answers(truth, predicted, values, task_name if task_name in reading_presets.PRESETS else None)


def _score_answers(truth: DataFile, predicted: DataFile, values: list[Any], task_name: str | None) -> Scores:
    try:
        (content,) = values
        pairs = content.items() if isinstance(content, dict) else ((item["id"], item["answer"]) for item in content)
        answers = {str(name): answer for name, answer in pairs}
        if not all(isinstance(answer, str | int | float) for answer in answers.values()):
            raise TypeError
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{predicted}: expected a predictions.json, a predictions.jsonl, or CJRC's list of ids and answers."
        ) from None
    questions = read_questions(truth, needs_answers=True)
    if missing := [question.id for question in questions if question.id not in answers]:
        if len(missing) == len(questions):
            raise UserError(f"{predicted}: answers none of the questions of {truth}, such as {missing[0]}.")
        _log.warning(f"{len(missing):,} questions have no prediction, and score zero. The first is {missing[0]}.")
    metric, reason = reading.choose(questions, task_name)
    # A warning only so that it goes to standard error, and standard output is the official report alone.
    _log.warning("Scored by the metric of %s, because %s.", metric, reason)
    return reading.score(metric, questions, {name: str(answer) for name, answer in answers.items()}, predicted.path)


def _check_aligned(truth: DataFile, predicted: DataFile, wanted: Sequence[Any], found: Sequence[Any]) -> None:
    for example, prediction in zip(wanted, found, strict=False):
        if example.text != prediction.text:
            raise UserError(f"{prediction.place}: its text is not that of {example.place}.")
    if len(wanted) != len(found):
        raise UserError(f"{predicted}: has {len(found):,} predictions, but {truth} has {len(wanted):,} examples.")

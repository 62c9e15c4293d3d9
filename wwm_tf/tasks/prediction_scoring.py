"""Scores a file of predictions that already exists. Needs no TensorFlow."""

import logging
import os
from collections.abc import Collection, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.columns import SURE_NAMES, ColumnFlags, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import texts_of
from wwm_tf.tasks.classification import labels
from wwm_tf.tasks.classification import metrics as classification
from wwm_tf.tasks.classification import presets as classification_presets
from wwm_tf.tasks.fine_tuning import overlap
from wwm_tf.tasks.fine_tuning.scores import Scores
from wwm_tf.tasks.question_answering import metrics as reading
from wwm_tf.tasks.question_answering import presets as reading_presets
from wwm_tf.tasks.question_answering.questions import read_questions
from wwm_tf.tasks.tagging import metrics as tagging
from wwm_tf.tasks.tagging import presets as tagging_presets
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentences import read_sentences

_log = logging.getLogger(__name__)


def score(truth: DataFile, predicted: DataFile, task_name: str | None, flags: SentenceFormat) -> Scores:
    """The form of the predictions tells the kind of task. `flags` say how to read `truth`."""
    values = [value for _, value in predicted.json_values(predicted.lines())]
    keys = values[0].keys() if isinstance(values[0], dict) else ()
    given = {name: value for name, value in vars(flags).items() if value is not None}

    def check_flags(kind: str, presets: Collection[str], usable: Collection[str]) -> None:
        if task_name and task_name not in presets:
            raise UserError(f"{predicted}: holds {kind}, so --task_name={task_name} is for another kind of task.")
        if unused := [name for name in given if name not in usable]:
            raise UserError(f"{predicted}: holds {kind}, so --{unused[0]} has no effect. Leave it out.")

    if "text" in keys and "entities" in keys:
        check_flags("entities", tagging_presets.PRESETS, given.keys() - {"text_b_column"})
        wanted, found = read_sentences(truth, True, flags), read_sentences(predicted, True)
        _check_aligned(truth, predicted, wanted, found)
        _report_overlap(truth, predicted, wanted)
        return tagging.score([item.entities or () for item in wanted], [item.entities or () for item in found])
    if "text" in keys and "label" in keys:
        check_flags("labels", classification_presets.PRESETS, vars(ColumnFlags()))
        return _score_labels(truth, predicted, task_name, ColumnFlags(**given))
    check_flags("answers", reading_presets.PRESETS, ())
    return _score_answers(truth, predicted, values, task_name)


def _score_labels(truth: DataFile, predicted: DataFile, task_name: str | None, columns: ColumnFlags) -> Scores:
    preset = classification_presets.PRESETS.get(task_name or "", classification_presets.OWN_DATA)
    rows = tables.json_rows(predicted, predicted.each_line())
    used = (row._replace(fields={name: row.fields[name] for name in SURE_NAMES if name in row.fields}) for row in rows)
    guesses = list(texts_of(tables.Table(predicted.path, used, "records"), ColumnFlags(), Expected(False)))
    known = {guess.label for guess in guesses if guess.label}
    examples = preset.read(truth, columns, Expected(True, known, takes_pairs=guesses[0].text_b is not None))
    _check_aligned(truth, predicted, examples, guesses)
    _report_overlap(truth, predicted, examples)
    labels.usable(truth.path, examples)  # It counts the rows that are not scored, and refuses a file of only those.
    scores = classification.score_examples(examples, [guess.label or "null" for guess in guesses])
    assert scores
    return scores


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
    _report_overlap(truth, predicted, questions)
    if missing := [question.id for question in questions if question.id not in answers]:
        if len(missing) == len(questions):
            raise UserError(f"{predicted}: answers none of the questions of {truth}, such as {missing[0]}.")
        _log.warning(f"{len(missing):,} questions have no prediction, and score zero. The first is {missing[0]}.")
    metric, reason = reading.choose(questions, task_name)
    # A warning only so that it goes to standard error, and standard output is the official report alone.
    _log.warning("Scored by the metric of %s, because %s.", metric, reason)
    return reading.score(metric, questions, {name: str(answer) for name, answer in answers.items()}, predicted.path)


def _report_overlap(truth: DataFile, predicted: DataFile, examples: Sequence[Any]) -> None:
    if remark := overlap.remark(truth.path, overlap.count(os.path.dirname(predicted.path), examples), len(examples)):
        _log.warning("%s", remark)


def _check_aligned(truth: DataFile, predicted: DataFile, wanted: Sequence[Any], found: Sequence[Any]) -> None:
    for example, prediction in zip(wanted, found, strict=False):
        if example.text.strip() != prediction.text.strip():
            raise UserError(f"{prediction.place}: its text is not that of {example.place}.")
    if len(wanted) != len(found):
        raise UserError(f"{predicted}: has {len(found):,} predictions, but {truth} has {len(wanted):,} examples.")

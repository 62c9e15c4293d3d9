"""Scores a file of predictions that already exists."""

import logging
import os
from typing import Any

from wwm_tf import catalog
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks import overlap
from wwm_tf.tasks.scores import Scores

_log = logging.getLogger(__name__)


def score(truth: DataFile, predicted: DataFile, given: dict[str, Any]) -> Scores:
    """The form of the predictions tells which task they are for. `given` holds the options for reading `truth`."""
    values = [value for _, value in predicted.json_values(predicted.lines())]
    for task in catalog.tasks().values():
        if scored := task.resolve(task.files_class).score_file(truth, predicted, values, given):
            scores, examples = scored
            if shared := overlap.count(os.path.dirname(predicted.path), examples):
                _log.warning("%s", overlap.remark(truth.path, shared, len(examples)))
            return scores
    raise UserError(f"{predicted}: expected a predictions.json, a predictions.jsonl, or CJRC's list of answers.")

"""Predicts one file's examples with the model's current weights, scores them, and writes the result."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Outputs
from wwm_tf.tasks import overlap
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.scores import Scores
from wwm_tf.tasks.task_files import TaskFiles
from wwm_tf.training.output_folder import OutputFolder

_GOOGLES_BATCH_SIZE = 8
_MAX_SHOWN_LINES = 60

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Result:
    step: int
    metrics: dict[str, float]  # It is empty if the examples have no labels.
    report: str
    prediction_files: Callable[[], Mapping[str, str | Iterable[str]]]
    shared_examples: int  # The number of examples that are also in the training data.
    remark: str  # The sentence that says so.
    examples: Sequence[Any]
    predictions: Sequence[Any]

    def write(self, folder: OutputFolder, split: str) -> None:
        for name, text in self.prediction_files().items():
            folder.write(name, text)
            _log.info("Wrote %s.", folder.file(name))
        report, results = f"{split}_report.txt", f"{split}_results.txt"
        if self.metrics:
            folder.write(report, self.report)
            is_short = self.report.count("\n") <= _MAX_SHOWN_LINES
            _log.info("%s", self.report if is_short else f"The details are in {folder.file(report)}.")
            shared = {overlap.METRIC: self.shared_examples} if self.shared_examples else {}
            folder.report(self.metrics | shared | {"global_step": self.step}, results)
            if self.remark:
                _log.info("%s", self.remark)
        else:  # The scores of an earlier file would be taken for those of these predictions.
            folder.remove_files([folder.file(report), folder.file(results)])


@dataclasses.dataclass
class Scorer:
    data: TaskFiles[Any, Any, Any, Any]
    processor: Processor[Any, Any, Any]
    predictor: Predictor
    examples: Sequence[Any]
    path: str
    training_digests: np.ndarray

    def __post_init__(self) -> None:
        self._results: dict[int, Result] = {}  # They are kept by step, so that the best epoch is not scored twice.
        self.rows, self.decode = self.processor.encode(self.examples)
        self._shared_examples = overlap.count(self.training_digests, self.examples)
        self.remark = overlap.remark(self.path, self._shared_examples, len(self.examples))

    def metrics(self, step: int) -> dict[str, float]:
        if self.data.deciding_metric not in (metrics := self.result(step).metrics):
            raise UserError(f"{self.path}: has nothing to score. Pass a larger --eval_fraction, or an --eval_file.")
        return metrics

    def result(self, step: int, head: Any = None) -> Result:
        """Returns the scores. With a `head`, the result has the files of predictions instead of the losses."""
        if step not in self._results:
            predictions = self.decode(outputs := self.predictor(self.rows))
            scores = self.data.score(self.examples, predictions) or Scores({}, "")
            metrics = scores.metrics if head else scores.metrics | self._losses(outputs)
            files: Any = partial(self.data.prediction_files, self.examples, predictions, head) if head else dict
            shared = (self._shared_examples, self.remark)
            self._results[step] = Result(step, metrics, scores.report, files, *shared, self.examples, predictions)
        return self._results[step]

    def _losses(self, outputs: Sequence[Outputs]) -> dict[str, float]:
        """As in Google's results, eval_loss is the mean, and loss is the mean of the batches' means."""
        if "loss" not in outputs[0]:  # A loss that couples a batch has no value for one example.
            return {}
        losses, weights = (np.array([row[name] for row in outputs], np.float64) for name in ("loss", "weight"))
        if not weights.any():
            return {}
        starts = np.arange(0, len(outputs), self.predictor.batch_size or _GOOGLES_BATCH_SIZE)
        batch_means = np.add.reduceat(losses, starts) / np.maximum(np.add.reduceat(weights, starts), 1)
        return {"eval_loss": float(losses.sum() / weights.sum()), "loss": float(batch_means.mean())}

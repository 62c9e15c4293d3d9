"""Predicts one file's examples with the model as it stands, scores them, and writes the result."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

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
    scores: Scores | None
    files: Callable[[], Mapping[str, str | Iterable[str]]]  # Returns the predictions: each file's name and text.
    shared_examples: int  # How many of the examples are also in the training data.
    remark: str  # The sentence that says so.

    def write(self, folder: OutputFolder, split: str) -> None:
        for name, text in self.files().items():
            folder.write(name, text)
            _log.info("Wrote %s.", folder.file(name))
        report, results = f"{split}_report.txt", f"{split}_results.txt"
        if self.scores:
            folder.write(report, self.scores.report)
            is_short = self.scores.report.count("\n") <= _MAX_SHOWN_LINES
            _log.info("%s", self.scores.report if is_short else f"The details are in {folder.file(report)}.")
            shared = {overlap.METRIC: self.shared_examples} if self.shared_examples else {}
            folder.report(self.scores.metrics | shared | {"global_step": self.step}, results)
            if self.remark:
                _log.info("%s", self.remark)
        else:  # Scores of an earlier file would pass for those of these predictions.
            folder.remove_files([folder.file(report), folder.file(results)])


class Scorer:
    def __init__(
        self,
        data: TaskFiles[Any, Any, Any, Any],
        processor: Processor[Any, Any, Any],
        predictor: Predictor,
        examples: Sequence[Any],
        path: str,
        training_digests: np.ndarray,
    ) -> None:
        self._data = data
        self._examples = examples
        self._predictor = predictor
        self._results: dict[int, Result] = {}  # By step, so that the best epoch is not scored twice.
        self.rows, self._decode = processor.encode(examples)
        self._shared_examples = overlap.count(training_digests, examples)
        self.remark = overlap.remark(path, self._shared_examples, len(examples))

    def metrics(self, step: int) -> dict[str, float]:
        scores = self.result(step).scores
        assert scores
        return scores.metrics

    def result(self, step: int, head: Any = None) -> Result:
        """With a `head`, the result holds the files of predictions too."""
        if step not in self._results:
            outputs = self._predictor(self.rows)
            predictions = self._decode(outputs)
            scores = self._data.score(self._examples, predictions)
            if scores and not head:
                scores = dataclasses.replace(scores, metrics=scores.metrics | self._losses(outputs))
            written: Any = (
                functools.partial(self._data.prediction_files, self._examples, predictions, head) if head else dict
            )
            self._results[step] = Result(step, scores, written, self._shared_examples, self.remark)
        return self._results[step]

    def _losses(self, outputs: Sequence[Outputs]) -> dict[str, float]:
        """As in Google's results, eval_loss is the mean, and loss is the mean of the batches' means."""
        if "loss" not in outputs[0]:  # A loss that couples a batch has no value for one example.
            return {}
        losses, weights = (np.array([row[name] for row in outputs], np.float64) for name in ("loss", "weight"))
        if not weights.any():
            return {}
        starts = np.arange(0, len(outputs), self._predictor.batch_size or _GOOGLES_BATCH_SIZE)
        batch_means = np.add.reduceat(losses, starts) / np.maximum(np.add.reduceat(weights, starts), 1)
        return {"eval_loss": float(losses.sum() / weights.sum()), "loss": float(batch_means.mean())}

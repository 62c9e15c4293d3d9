"""Each text, or each pair of texts, has a score."""

import logging
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import NUMBER
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Score
from wwm_tf.tasks import correlation
from wwm_tf.tasks.classification.head import RegressorConfig
from wwm_tf.tasks.classification.labels import MISSING, Reading
from wwm_tf.tasks.classification.problem import Guess, Problem
from wwm_tf.tasks.scores import Scores

MAX_SCORE = 1e15
# At BERT's learning rate, a new head can reach only scores of about this size and spread.
_LARGEST_PLAIN_SCORE, _LEAST_PLAIN_DEVIATION = 10, 0.1

_log = logging.getLogger(__name__)


class Regression(Problem[float, RegressorConfig]):
    deciding_metric = "eval_spearman"
    result_keys = ("score",)
    output_name, reads_scores = "score", True

    def read_labels(self, examples: Sequence[LabelledText], reading: Reading) -> None:
        """A label that is not a number is left as it is, for `flaw` to name."""
        for example in examples:
            written = unicodedata.normalize("NFKC", example.label or "").replace("\N{MINUS SIGN}", "-")
            if NUMBER.fullmatch(written):
                example.label = float(written)
            elif written.lower() in MISSING:
                example.label = None

    def flaw(self, label: float | str, known: frozenset[str]) -> str | None:
        if isinstance(label, str):
            return f"the score {label[:40]!r} is not a plain number such as 3.5"
        return f"the score {label:g} is beyond the limit of {MAX_SCORE:g}" if abs(label) > MAX_SCORE else None

    def new_head(
        self, training: Sequence[LabelledText], named: tuple[str, ...], usual: tuple[str, ...]
    ) -> RegressorConfig:
        scores = np.array([example.label for example in training])
        if not np.ptp(scores):
            raise UserError(f"{training[0].origin}: every score is {scores[0]:g}. Check --label_column.")
        _log.info("The scores range from %g to %g.", scores.min(), scores.max())
        if np.abs(scores).max() <= _LARGEST_PLAIN_SCORE and scores.std() >= _LEAST_PLAIN_DEVIATION:
            return RegressorConfig()
        _log.info("They are standardised for training. Predictions are in the file's own units.")
        return RegressorConfig(mean=float(scores.mean()), deviation=float(scores.std()))

    def targets(self, head: RegressorConfig, label: float | None) -> dict[str, Any]:
        offset, factor = head.scaling
        return {"target": 0.0 if label is None else (label - offset) / factor}

    def decide(self, head: RegressorConfig, outputs: np.ndarray) -> float:
        return float(str(outputs[0]))  # It is the shortest decimal that stands for this float32.

    def result(self, head: RegressorConfig, guess: Guess) -> Score:
        return Score(guess.label)

    def record(self, head: RegressorConfig, guess: Guess) -> dict[str, Any]:
        return {"score": guess.label}

    def score(self, wanted: Sequence[float], predicted: Sequence[float]) -> Scores:
        true, found = np.array(wanted), np.array(predicted)
        spearman, pearson = correlation.spearman(true, found), correlation.pearson(true, found)
        error = float(np.square(true - found).mean())
        report = f"Spearman {spearman:.4f}, Pearson {pearson:.4f}, mean squared error {error:.6g}\n"
        return Scores({"eval_spearman": spearman, "eval_pearson": pearson, "eval_mse": error}, report)

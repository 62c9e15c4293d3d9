"""Turns the model's scores into answers, which are cut from the passage exactly as it is written."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.options import MAX_ANSWER_LENGTHS, METRICS
from wwm_tf.tasks.question_answering.questions import NO, YES
from wwm_tf.tasks.question_answering.windows import Window


@dataclasses.dataclass(frozen=True)
class ScoredAnswer:
    text: str
    start_logit: float  # Both are log-probabilities within their window, which makes windows comparable.
    end_logit: float
    start: int | None = None  # The offset in the passage. Yes, no and the empty answer have none.

    @property
    def score(self) -> float:
        return self.start_logit + self.end_logit


@dataclasses.dataclass(frozen=True)
class Ranking:
    answer: ScoredAnswer
    best: list[ScoredAnswer]  # The best comes first, and each text occurs once.
    null_odds: float | None  # The empty answer's score minus the best answer's, if the model may give no answer.

    @property
    def probabilities(self) -> list[float]:
        """Returns the probability of each candidate, normalised over the candidates."""
        odds = np.exp([candidate.score - self.best[0].score for candidate in self.best])
        return (odds / odds.sum()).tolist()


@dataclasses.dataclass(frozen=True)
class AnswerFinder:
    may_abstain: bool
    says_yes_or_no: bool
    max_answer_length: int
    null_score_diff_threshold: float = 0.0
    n_best_size: int = 20

    @classmethod
    def of(cls, head: AnswerHeadConfig, task_name: str | None = None) -> "AnswerFinder":
        """A model from another program does not record its longest answer, so the task's limit is used."""
        length = head.max_answer_length or MAX_ANSWER_LENGTHS[METRICS[task_name or "cmrc2018"]]
        return cls(head.may_abstain, head.says_yes_or_no, length, head.null_score_diff_threshold or 0.0)

    def read(self, passage: str, windows: Sequence[Window], scores: Sequence[np.ndarray]) -> Ranking:
        """Ranks the answers to one question. `scores` holds each window's log-probabilities, [length, 2]."""
        scored = list(zip(windows, scores, strict=True))
        candidates = [candidate for window, values in scored for candidate in self._spans(passage, window, values)]
        if self.says_yes_or_no:
            candidates += (_special(text, window, values) for window, values in scored for text in (YES, NO))
        # A window without the answer is right to abstain, so only the lowest score for abstaining counts.
        null = min((_special("", window, values) for window, values in scored), key=lambda item: item.score)
        by_text: dict[str, ScoredAnswer] = {}
        for candidate in sorted(candidates or [null], key=lambda item: -item.score):
            by_text.setdefault(candidate.text, candidate)
        best = list(by_text.values())[: self.n_best_size]
        if not self.may_abstain:
            return Ranking(best[0], best, None)
        odds = null.score - best[0].score
        with_null = sorted(dict.fromkeys([*best, null]), key=lambda item: -item.score)
        return Ranking(null if odds > self.null_score_diff_threshold else best[0], with_null, odds)

    def _spans(self, passage: str, window: Window, scores: np.ndarray) -> Iterator[ScoredAnswer]:
        """Yields the best of the spans that are short enough."""
        (starts, ends), spans = scores[window.positions].T, window.spans
        if not (width := min(self.max_answer_length, len(ends))):
            return
        padded_ends = np.concatenate([ends, np.full(width - 1, -np.inf, ends.dtype)])
        totals = starts[:, None] + np.lib.stride_tricks.sliding_window_view(padded_ends, width)  # [first, extent]
        # The n best spans must begin at the n tokens whose own best spans score highest.
        firsts = np.argsort(-totals.max(axis=1), kind="stable")[: self.n_best_size]
        leading = totals[firsts].ravel()
        for index in np.argsort(-leading, kind="stable")[: self.n_best_size].tolist():
            if np.isfinite(leading[index]):
                first = firsts[index // width]
                last = first + index % width
                start, end = int(spans[first, 0]), int(spans[last, 1])
                yield ScoredAnswer(passage[start:end], float(starts[first]), float(ends[last]), start)


def _special(text: str, window: Window, scores: np.ndarray) -> ScoredAnswer:
    start_logit, end_logit = scores[window.special_positions[text]].tolist()
    return ScoredAnswer(text, start_logit, end_logit)

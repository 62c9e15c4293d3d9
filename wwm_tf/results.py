"""What a loaded model's methods return."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A token that the model proposes for a [MASK]."""

    token: str
    probability: float


@dataclasses.dataclass(frozen=True)
class Classification:
    label: str
    probability: float
    probabilities: dict[str, float]  # The probability of every label.


@dataclasses.dataclass(frozen=True)
class Labels:
    """The result of a multi-label classifier."""

    labels: list[str]  # Those whose probability is above the model's threshold, the likeliest first.
    probabilities: dict[str, float]  # The probability of every label. They need not add up to one.


@dataclasses.dataclass(frozen=True)
class Score:
    """The result of a regression model or a reranker."""

    score: float


@dataclasses.dataclass(frozen=True)
class Choice:
    """The text is choices[index]."""

    text: str
    index: int
    probability: float
    probabilities: list[float]  # The probability of every choice, in their order.


@dataclasses.dataclass(frozen=True)
class Answer:
    """The text is passage[start:end]. YES, NO and the empty text, which means no answer, have no offsets."""

    text: str
    start: int | None
    end: int | None
    probability: float  # It is normalised over the best twenty candidates.


@dataclasses.dataclass(frozen=True)
class NamedEntity:
    """The text is sentence[start:end]."""

    start: int
    end: int
    type: str
    text: str

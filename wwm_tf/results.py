"""What a loaded model's methods return."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A token that may stand behind a [MASK]."""

    token: str
    probability: float


@dataclasses.dataclass(frozen=True)
class Classification:
    label: str
    probability: float
    probabilities: dict[str, float]  # Of every label.


@dataclasses.dataclass(frozen=True)
class Answer:
    """It is passage[start:end], unless it is YES, NO, or empty for no answer. Those have no offsets."""

    text: str
    start: int | None
    end: int | None
    probability: float  # Among the best twenty.


@dataclasses.dataclass(frozen=True)
class NamedEntity:
    """It is sentence[start:end]."""

    start: int
    end: int
    type: str
    text: str

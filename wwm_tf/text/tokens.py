"""A text's tokens, and the hook through which a variant changes them."""

import dataclasses
from collections.abc import Mapping

import numpy as np


@dataclasses.dataclass(frozen=True)
class Tokens:
    """The WordPiece tokens of one text, with their offsets in it."""

    ids: np.ndarray  # [tokens]
    spans: np.ndarray  # [tokens, 2], half-open character offsets
    is_suffix: np.ndarray  # [tokens], true for the ## pieces and for inserted tokens
    # Only an annotator sets the rest. Each array is [tokens].
    is_inserted: np.ndarray | None = None  # True for a token that stands for no text.
    begins_word: np.ndarray | None = None
    features: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Further inputs of the model.

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Tokens":
        arrays = {name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return Tokens(**arrays, features={name: values[chosen] for name, values in self.features.items()})

    @property
    def text_places(self) -> np.ndarray:
        """The indexes of the tokens that stand for text."""
        return np.arange(len(self)) if self.is_inserted is None else np.flatnonzero(~self.is_inserted)


class Annotator:
    """Changes a text's tokens for a variant. Each method returns the new tokens."""

    def join(self, text: str, tokens: Tokens) -> Tokens:
        """Merges tokens. It is skipped for a tagger, each of whose characters must begin a token."""
        return tokens

    def annotate(self, text: str, tokens: Tokens) -> Tokens:
        """Inserts tokens, or adds features to them."""
        return tokens

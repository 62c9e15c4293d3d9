"""A tagger's word list, and where its words occur in a sentence."""

import dataclasses
import functools

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.matcher import Matcher


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    """Its words and bigrams are `normalized`, hold no spaces, and come commonest first."""

    words: list[str]
    gazetteers: np.ndarray  # [words], with a bit for each file that lists the word
    counts: np.ndarray  # [words], in the training text
    bigrams: list[str]
    vectors: np.ndarray | None = None  # [words, width]. A saved model keeps them among its weights.

    def matches(self, text: str) -> np.ndarray:
        """[matches, 3]: each word's place in the list, and its half-open span."""
        return self._matcher(text)

    def bigram_ids(self, text: str) -> list[int]:
        """Of each character with the next. Row 0 is for those that the list lacks."""
        return [self._bigram_ids.get(bigram, 0) for bigram in bigrams_of(text)]

    @functools.cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.words, overlapping=True)

    @functools.cached_property
    def _bigram_ids(self) -> dict[str, int]:
        return {bigram: row for row, bigram in enumerate(self.bigrams, 1)}


def bigrams_of(text: str) -> list[str]:
    """The last character stands alone."""
    return [text[start : start + 2] for start in range(len(text))]


def normalized(text: str) -> str:
    """Of the same length, in lower case, with 0 for every digit."""
    return characters.from_codes(_zeroed(characters.to_codes(characters.folded(characters.encodable(text)))))


@characters.CharacterTable
def _zeroed(character: str) -> int:
    return ord("0" if character.isdecimal() else character)

"""Finds a user's words in a text, however they are spelled there."""

import unicodedata

import numpy as np

from wwm_tf.text import characters, segmenters
from wwm_tf.text.matcher import Matcher

_IGNORED, _OTHER, _LETTER = range(3)


class WordFinder:
    """Finds words in either script, and whatever their letter case, character width and spacing."""

    def __init__(self, words: list[str], overlapping: bool = False) -> None:
        forms = _plain("\n".join(words))[0].split("\n")
        self._indexes = np.flatnonzero([len(form) > 1 for form in forms])
        self._matcher = Matcher(map(forms.__getitem__, self._indexes.tolist()), overlapping)

    def __call__(self, text: str) -> np.ndarray:
        """Returns [matches, 3], as `Matcher` does."""
        plain, offsets = _plain(text)
        words, starts, ends = self._matcher(plain).T
        return np.stack([self._indexes[words], offsets[starts], offsets[ends - 1] + 1], axis=1)


def _plain(text: str) -> tuple[str, np.ndarray]:
    """Returns the form in which texts are compared, and the offset in `text` of each of its characters.

    That form has a space on each side of every run of letters and digits, and no other spaces. So "AI" is not found
    in "air", and a word that is cut short in this way cannot hide a shorter word.
    """
    visible = characters.VisibleText.of(text)
    codes = _plain_codes(visible.codes)
    kinds = _kinds(codes)
    is_letter = np.pad(kinds == _LETTER, 1)
    opens, closes = is_letter[1:-1] & ~is_letter[:-2], is_letter[1:-1] & ~is_letter[2:]
    sizes = (kinds != _IGNORED).astype(np.int32) + opens + closes
    plain, ends = np.repeat(codes, sizes), np.cumsum(sizes)
    plain[(ends - sizes)[opens]] = plain[ends[closes] - 1] = ord(" ")
    return characters.from_codes(plain), np.repeat(visible.offsets, sizes)


@characters.CharacterTable
def _plain_codes(character: str) -> int:
    narrow = unicodedata.normalize("NFKC", character)
    return ord(segmenters.simplified(characters.folded(narrow if len(narrow) == 1 else character)))


@characters.CharacterTable
def _kinds(character: str) -> int:
    if character.isspace() and character != "\n":
        return _IGNORED
    return _LETTER if character.isalnum() and not characters.is_ideograph(character) else _OTHER

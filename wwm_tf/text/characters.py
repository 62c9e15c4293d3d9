"""Turns text into arrays of code points, and classifies characters as BERT's tokenizer does."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable

import numpy as np

_IDEOGRAPH = re.compile(
    "[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


def to_codes(text: str) -> np.ndarray:
    # JSON can hold half a surrogate pair, left where a program cut an emoji in two.
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def from_codes(codes: np.ndarray) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


class CharacterTable:
    """Applies a function of one character to a whole text, calling it once for each distinct character."""

    _UNSEEN = np.iinfo(np.int32).min

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        self._values = np.full(0x110000, self._UNSEEN, np.int32)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        values = self._values.take(codes)
        unseen = np.unique(codes[values == self._UNSEEN])
        if not unseen.size:
            return values
        self._values[unseen] = [self._function(chr(code)) for code in unseen.tolist()]
        return self._values.take(codes)


def is_ideograph(character: str) -> bool:
    return _IDEOGRAPH.fullmatch(character) is not None


def is_punctuation(character: str) -> bool:
    """Tells whether it is a punctuation mark in Unicode, or any ASCII symbol."""
    if "!" <= character <= "~":
        return not character.isalnum()
    return unicodedata.category(character).startswith("P")


def is_invisible(character: str) -> bool:
    if character in "\t\n\r":
        return False
    return character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf")


def is_private_use(character: str) -> bool:
    return unicodedata.category(character) == "Co"


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(part for part in unicodedata.normalize("NFD", text) if unicodedata.category(part) != "Mn")


def encodable(text: str) -> str:
    """Replaces each half of a surrogate pair, which libraries cannot take, with a question mark."""
    return re.sub("[\ud800-\udfff]", "?", text)


def folded(text: str) -> str:
    """Lower-cases the text and strips its accents, except where that would change its length."""
    return from_codes(_folded_codes(to_codes(text)))


@CharacterTable
def _folded_codes(character: str) -> int:
    normal = strip_accents(character.lower())
    return ord(normal if len(normal) == 1 else character)


_invisibles = CharacterTable(is_invisible)
_invisibles_or_private = CharacterTable(lambda character: is_invisible(character) or is_private_use(character))


@dataclasses.dataclass(frozen=True)
class VisibleText:
    """A text without the control characters that BERT drops."""

    text: str
    codes: np.ndarray  # [characters]
    offsets: np.ndarray  # [characters], the offset of each in the original text

    @classmethod
    def of(cls, text: str, drops_private_use: bool = False) -> "VisibleText":
        codes = to_codes(text)
        offsets = np.flatnonzero((_invisibles_or_private if drops_private_use else _invisibles)(codes) == 0)
        if len(offsets) == len(codes):
            return cls(text, codes, offsets)
        return cls(from_codes(codes[offsets]), codes[offsets], offsets)

"""Text as arrays of code points, and what BERT's tokenizer makes of each."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable

import numpy as np

_IDEOGRAPHS = (
    (0x4E00, 0x9FFF),
    (0x3400, 0x4DBF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2B73F),
    (0x2B740, 0x2B81F),
    (0x2B820, 0x2CEAF),
    (0xF900, 0xFAFF),
    (0x2F800, 0x2FA1F),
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
    return any(first <= ord(character) <= last for first, last in _IDEOGRAPHS)


def is_punctuation(character: str) -> bool:
    """Unicode's punctuation, and ASCII's symbols too."""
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
    """Of the same length, without half surrogate pairs, which cannot be handed to a library."""
    return re.sub("[\ud800-\udfff]", "?", text)


def folded(text: str) -> str:
    """In lower case and without accents, as far as each character stays one character."""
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
    offsets: np.ndarray  # [characters], where each stood in the original

    @classmethod
    def of(cls, text: str, drops_private_use: bool = False) -> "VisibleText":
        codes = to_codes(text)
        offsets = np.flatnonzero((_invisibles_or_private if drops_private_use else _invisibles)(codes) == 0)
        if len(offsets) == len(codes):
            return cls(text, codes, offsets)
        return cls(from_codes(codes[offsets]), codes[offsets], offsets)

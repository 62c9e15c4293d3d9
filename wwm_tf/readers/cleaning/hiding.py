"""Hides characters from the parsers of markup.

A parser takes all that it can for markup, such as the `<b` of `a<b` and the asterisks of `3*4*5`. So characters that
are more likely text are swapped for noncharacters meanwhile. Unicode reserves those for use inside a program.
"""

_STAND_INS = {character: chr(0xFDD0 + index) for index, character in enumerate("<>&*_~`]\\|.)")}
_HIDING = str.maketrans(_STAND_INS)
FILLER = "\ufdef"  # A parser takes it for a letter, and `revealed` removes it.


def hidden(text: str) -> str:
    return text.translate(_HIDING)


def revealed(text: str) -> str:
    for character, stand_in in _STAND_INS.items():  # For a long text, this is much faster than `translate`.
        text = text.replace(stand_in, character)
    return text.replace(FILLER, "")

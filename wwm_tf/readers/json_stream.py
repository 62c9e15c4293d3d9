"""Parses JSON as it arrives, so that a list of any length needs only the memory of one item."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from wwm_tf.errors import UserError

DECODER = json.JSONDecoder(strict=False, parse_constant=lambda name: None if name == "NaN" else float(name))
MAX_ITEM_CHARACTERS = 200_000_000
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_LONGEST_TOKEN = 16  # An error this near to the end of the text may only mean that more text is needed.


def json_items(origin: str, chunks: Iterable[str]) -> Iterator[tuple[int, int, Any]]:
    """Yields the items of each outermost list, with the list's line and the item's number from 1.

    A value outside any list has its own line, and the number 0.
    """
    text = _Window(origin, chunks)
    while first := text.next_character():
        line = text.line
        if first != "[":
            yield line, 0, text.take_value()
            continue
        text.take("[")
        number = 0
        while text.next_character() != "]":
            if number:
                text.take(",")
            yield line, (number := number + 1), text.take_value()
        text.take("]")


class _Window:
    """Holds the text that has been read, but not parsed."""

    def __init__(self, origin: str, chunks: Iterable[str]) -> None:
        self._origin, self._chunks = origin, iter(chunks)
        self._text, self._position = "", 0
        self.line = 1

    def next_character(self) -> str:
        """Skips white space, and returns the character after it. That is empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._advance(len(self._text))
            if not self._extend():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, character: str) -> None:
        if (found := self.next_character()) != character:
            cause = f"expecting '{character}'" if found else "it ends inside a list, so it was cut short"
            raise UserError(f"{self._origin}:{self.line}: not valid JSON ({cause}).")
        self._position += 1

    def take_value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if may_go_on and self._extend():
                    continue
                self._advance(error.pos)
                raise UserError(f"{self._origin}:{self.line}: not valid JSON ({error.msg}).") from None
            except (RecursionError, ValueError):
                cause = "this JSON is nested too deeply, or has a huge number"
                raise UserError(f"{self._origin}:{self.line}: {cause}.") from None
            may_go_on = isinstance(value, int | float) and end > len(self._text) - _LONGEST_TOKEN
            if not (may_go_on and self._extend()):
                self._advance(end)
                return value

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _extend(self) -> bool:
        """At least doubles the unparsed text, so that a long value is parsed only a few times. False means the end."""
        if (missing := len(self._text) - self._position) > MAX_ITEM_CHARACTERS:
            limit = f"the limit of {MAX_ITEM_CHARACTERS:,} characters"
            raise UserError(f"{self._origin}:{self.line}: this JSON value is over {limit}. Save it as JSON lines.")
        added = []
        for chunk in self._chunks:
            added.append(chunk)
            if (missing := missing - len(chunk)) < 0:
                break
        if added:
            self._text, self._position = "".join([self._text[self._position :], *added]), 0
        return bool(added)

"""Names the place in a file that an example was read from, for messages."""

import re


class Located:
    __slots__ = ()

    prefix: str  # The start of a message, such as "dev.tsv:".
    line: int

    @property
    def place(self) -> str:
        return f"{self.prefix}{self.line}"

    @property
    def origin(self) -> str:
        return re.sub(r"(:\d+)?:( item | row )?$", "", self.prefix)

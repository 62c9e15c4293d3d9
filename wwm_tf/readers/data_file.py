"""One file of a data set, read whole, and how to find it in a downloaded folder."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.readers.lines import plain_ending, read_lines

MAX_BYTES = 4 << 30
_SPLIT_WORDS = {"train": "train|training", "eval": "dev|val|valid|validation|eval", "predict": "test"}
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")


@dataclasses.dataclass(frozen=True)
class DataFile:
    path: str
    encoding: str = "utf-8"
    encoding_flag: str = "input_encoding"

    def __str__(self) -> str:
        return self.path

    def each_line(self) -> Iterator[str]:
        if files.is_folder(self.path):
            raise UserError(f"{self}: is a folder. Name a file, or pass a data set's folder as --data_dir.")
        if (ending := plain_ending(self.path)) in _SPREADSHEETS:
            raise UserError(f"{self}: {ending} files are not read. Save it as CSV, in UTF-8.")
        return read_lines(self.path, self.encoding, encoding_flag=self.encoding_flag)

    def lines(self) -> list[str]:
        """All of them, so that line n is at index n - 1."""
        too_large = UserError(f"{self}: over the limit of {MAX_BYTES >> 30} GB. Split it.")
        if files.is_regular(self.path) and files.size(self.path) > MAX_BYTES:
            raise too_large
        lines, characters = [], 0
        for line in self.each_line():
            lines.append(line)
            if (characters := characters + len(line) + 1) > MAX_BYTES:  # It was compressed.
                raise too_large
        if not any(map(str.strip, lines)):
            raise UserError(f"{self}: is empty.")
        return lines

    def json_values(self, lines: Sequence[str]) -> Iterator[tuple[int, Any]]:
        """Each value with the line that it starts on: one for a JSON file, one a line for JSON lines."""
        text, decoder, not_space = "\n".join(lines), json.JSONDecoder(strict=False), re.compile(r"\S")
        number, start, end = 1, 0, 0
        while found := not_space.search(text, end):
            number += text.count("\n", start, found.start())
            start = found.start()
            try:
                value, end = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                # A line of JSON lines that is cut short is only noticed on the next.
                is_one_line = start > 0 or _starts_a_value(lines[error.lineno - 1])
                raise UserError(
                    f"{self}:{number if is_one_line else error.lineno}: not valid JSON ({error.msg})."
                ) from None
            except (RecursionError, ValueError):
                raise UserError(f"{self}:{number}: not JSON of a usual depth and size.") from None
            yield number, value

    def json_objects(self, lines: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The objects of JSON lines or of one JSON list, their keys in lower case, each with its place."""
        for number, value in self.json_values(lines):
            for index, item in enumerate(value if isinstance(value, list) else [value], 1):
                place = f"{self}:{number}" + (f": item {index}" if isinstance(value, list) else "")
                if not isinstance(item, dict):
                    raise UserError(f"{place}: expected a JSON object, found a {type(item).__name__}.")
                yield place, {key.strip().lower(): entry for key, entry in item.items()}


def is_json(lines: Sequence[str]) -> bool:
    """Also if a title stands above JSON lines, so that the message is about that line."""
    first = [line[:100] for line in lines[:100] if line.strip()][:3]
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', "".join(first))) or sum(map(_starts_a_value, first)) > 1


def _starts_a_value(line: str) -> bool:
    return line.startswith('{"')


def find_split(folder: str, split: str, usual_names: Sequence[str] = ()) -> str | None:
    """The file in `folder` for "train", "eval" or "predict": one of `usual_names`, or else one named for it."""
    if not files.is_folder(folder):
        raise UserError(f"{folder}: no such folder.")
    if usual := next(filter(files.exists, (os.path.join(folder, name) for name in usual_names)), None):
        return usual
    names = [name for name in files.names_in(folder) if not name.startswith((".", "~"))]
    names = [name for name in names if not files.is_folder(os.path.join(folder, name))]
    words = _SPLIT_WORDS[split]
    for pattern in (rf"({words})\.(tsv|csv|txt|jsonl?)", rf"(.*[\W_])?({words})([\W_].*)?(?<!\.py)"):
        matches = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        if len(matches) > 1:
            raise UserError(f"{folder}: holds {some_of(matches)}. Name one as --{split}_file.")
        if matches:
            return os.path.join(folder, matches[0])
    return None

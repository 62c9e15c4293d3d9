"""One file of a data set: its lines, its JSON values, and how to find it in a downloaded folder or zip."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.readers.lines import SPREADSHEETS, is_pipe, members, open_content, read_lines, split_container

MAX_BYTES = 4 << 30
MAX_LINES = 10_000_000
_SPLIT_WORDS = {"train": "train|training", "eval": "dev|val|valid|validation|eval", "predict": "test"}
_NOT_DATA = re.compile(r"(\.(py|sh|md|log|bin)|_results\.(txt|tsv)|_report\.txt)$")  # Scripts, and a run's outputs.
_JSON, _NOT_SPACE = json.JSONDecoder(strict=False), re.compile(r"\S")  # Unlike orjson, it reads the NaN of pandas.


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
        return read_lines(self.path, self.encoding, encoding_flag=self.encoding_flag)

    def check_size(self, max_lines: int = MAX_LINES) -> None:
        """Refuses a file that is too large to hold in memory. It only counts bytes, so it is quick."""
        if is_pipe(self.path):
            return
        size = lines = 0
        with open_content(split_container(self.path, SPREADSHEETS)[0]) as (content, _):
            while chunk := content.read(1 << 20):
                size, lines = size + len(chunk), lines + (chunk.count(b"\n") or chunk.count(b"\r"))
                if size > MAX_BYTES or lines > max_lines:
                    raise UserError(f"{self}: over the limit of {max_lines:,} lines or {MAX_BYTES >> 30} GB. Split it.")

    def lines(self) -> list[str]:
        """Returns all the lines, so that line n is at index n - 1."""
        self.check_size()
        if not any(map(str.strip, lines := list(self.each_line()))):
            raise UserError(f"{self}: is empty.")
        return lines

    def json_values(self, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
        """Yields each value with the line that it starts on. JSON lines are read one line at a time."""
        lines, is_first = iter(lines), True
        for number, text in enumerate(lines, 1):
            if is_first and text.strip():
                is_first = False
                if not re.fullmatch(r'\s*\{\s*".*\}\s*', text):  # The value may go on in the next lines.
                    text = "\n".join([text, *lines])
            line, start, end = number, 0, 0
            while found := _NOT_SPACE.search(text, end):
                line, start = line + text.count("\n", start, found.start()), found.start()
                try:
                    value, end = _JSON.raw_decode(text, start)
                except json.JSONDecodeError as error:
                    raise UserError(f"{self}:{number + error.lineno - 1}: not valid JSON ({error.msg}).") from None
                except (RecursionError, ValueError):
                    raise UserError(f"{self}:{line}: not JSON of a usual depth and size.") from None
                yield line, value


def is_json(lines: Sequence[str]) -> bool:
    """It is also true if a title stands above JSON lines, so that the error is about that line."""
    first = [line[:100] for line in lines[:100] if line.strip()][:3]
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', "".join(first))) or sum(line[:2] == '{"' for line in first) > 1


def find_split(folder: str, split: str, usual_names: Sequence[str] = ()) -> str | None:
    """Finds the file for "train", "eval" or "predict" in a folder or zip: one of `usual_names`, or one named for it."""
    if files.is_folder(folder):
        paths = [os.path.join(folder, name) for name in files.names_in(folder) if name[0] not in ".~"]
        paths = [path for path in paths if not files.is_folder(path)]
        usual = [path for name in usual_names if files.exists(path := os.path.join(folder, name))]
    elif (paths := members(folder)) != [folder]:
        usual = [path for name in usual_names for path in paths if path.endswith(f"/{name}")]
    else:
        raise UserError(f"{folder}: no such folder or zip file.")
    named = [path for path in paths if split in _splits_named_in(path)]
    exact = [path for path in named if re.search(rf"/({_SPLIT_WORDS[split]})\.\w+(\.(gz|bz2|xz))?$", path.lower())]
    # A file such as train_val.csv is named for two splits, and it may only be the training file.
    matches = usual[:1] or exact or [path for path in named if _splits_named_in(path) == [split]]
    if not matches and split == "train":
        matches = [path for path in named if "predict" not in _splits_named_in(path)]
    if len(matches) > 1:
        raise UserError(f"{folder}: holds {some_of(matches)}. Name one as --{split}_file.")
    return next(iter(matches), None)


def _splits_named_in(path: str) -> list[str]:
    words = [] if _NOT_DATA.search(path) else re.findall("[a-z]+", os.path.basename(path).lower())
    return [split for split, names in _SPLIT_WORDS.items() if set(names.split("|")).intersection(words)]

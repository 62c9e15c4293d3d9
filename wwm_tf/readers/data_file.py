"""Reads the lines or JSON values of one file of a data set, and finds that file in a folder or an archive."""

import dataclasses
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.io import files
from wwm_tf.readers.archives import COMPRESSION, SPREADSHEETS, members, open_content, plain_ending, split_container
from wwm_tf.readers.json_stream import DECODER
from wwm_tf.readers.lines import is_pipe, read_lines

MAX_BYTES = 4 << 30
MAX_LINES = 10_000_000
_SPLIT_WORDS = {"train": "train|training", "eval": "dev|val|valid|validation|eval", "predict": "test"}
_NOT_DATA = re.compile(r"(\.(py|sh|md|log|bin)|_results\.(txt|tsv)|_report\.txt)$")  # Scripts and our own outputs.
_NOT_SPACE = re.compile(r"\S")


@dataclasses.dataclass(frozen=True)
class DataFile:
    path: str
    encoding: str = "utf-8"
    encoding_flag: str = "input_encoding"
    json_lines: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)  # Only `of_rows` sets this.

    @classmethod
    def of_rows(cls, name: str, rows: Iterable[Mapping[Any, Any]]) -> Self:
        """Wraps mappings, a pandas DataFrame or a Hugging Face Dataset, so that they read like a JSON lines file.

        The rows are copied, and messages call them `name`: `DataFile.of_rows("dev", [{"text": "好", "label": 1}])`.
        """
        return cls(name, json_lines=tuple(itertools.islice(_as_json_lines(name, rows), MAX_LINES + 1)))

    @property
    def ending(self) -> str:
        return plain_ending(self.path) if self.json_lines is None else ".jsonl"

    def __str__(self) -> str:
        return self.path

    def each_line(self) -> Iterator[str]:
        if self.json_lines is not None:
            return iter(self.json_lines)
        if files.is_folder(self.path):
            raise UserError(f"{self}: is a folder. Name a file, or pass a data set's folder as --data_dir.")
        return read_lines(self.path, self.encoding, encoding_flag=self.encoding_flag)

    def check_size(self, max_lines: int = MAX_LINES) -> None:
        """Refuses a file that is too large to hold in memory. It only counts bytes, so it is quick."""
        if self.json_lines is not None or is_pipe(self.path):
            return
        size = lines = 0
        with open_content(split_container(self.path, SPREADSHEETS)[0]) as (content, _):
            while chunk := content.read(1 << 20):
                size, lines = size + len(chunk), lines + (chunk.count(b"\n") or chunk.count(b"\r"))
                if size > MAX_BYTES or lines > max_lines:
                    raise UserError(f"{self}: over the limit of {max_lines:,} lines or {MAX_BYTES >> 30} GB. Split it.")

    def hold[T](self, items: Iterable[T]) -> list[T]:
        """Returns what was read from this file as a list. It refuses a file that has no items, or too many."""
        if len(listed := list(itertools.islice(items, MAX_LINES + 1))) > MAX_LINES:
            raise UserError(f"{self}: over the limit of {MAX_LINES:,} rows. Split it.")
        if not listed:
            raise UserError(f"{self}: is empty, or has no rows to use.")
        return listed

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
                if not is_json_line(text):  # The value may go on in the next lines.
                    text = "\n".join([text, *lines])
            line, start, end = number, 0, 0
            while found := _NOT_SPACE.search(text, end):
                line, start = line + text.count("\n", start, found.start()), found.start()
                try:
                    value, end = DECODER.raw_decode(text, start)
                except json.JSONDecodeError as error:
                    raise UserError(f"{self}:{number + error.lineno - 1}: not valid JSON ({error.msg}).") from None
                except (RecursionError, ValueError):
                    raise UserError(f"{self}:{line}: this JSON is nested too deeply, or has a huge number.") from None
                yield line, value


def _as_json_lines(name: str, rows: Any) -> Iterator[str]:
    advice = "Pass a list of dictionaries, a DataFrame, or one split of a Hugging Face data set."
    if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
        raise UserError(f"{name}: expected rows, but found {type(rows).__name__}. {advice}")
    if hasattr(rows, "itertuples") and hasattr(rows, "columns"):  # It is a DataFrame.
        if len(set(columns := list(rows.columns))) < len(columns):
            raise UserError(f"{name}: two columns have the same name. Rename one of them.")
        rows = (dict(zip(columns, cells, strict=True)) for cells in rows.itertuples(index=False, name=None))
    features = getattr(rows, "features", None) or {}  # A Hugging Face Dataset describes its columns there.
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise UserError(f"{name}: row {number}: expected a dictionary, but found {type(row).__name__}. {advice}")
        try:
            fields = {str(key): _class_names(value, features.get(key)) for key, value in row.items()}
            yield json.dumps(fields, ensure_ascii=False, default=_plain_value)
        except (IndexError, RecursionError, TypeError, ValueError) as error:
            raise UserError(f"{name}: row {number}: cannot be converted to JSON ({first_line(error)}).") from None


def _plain_value(value: Any) -> Any:
    """Converts a value that JSON has no type for, such as a NumPy array, a date, or the missing values of pandas."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.tolist() if hasattr(value, "tolist") else value.decode() if isinstance(value, bytes) else str(value)


def _class_names(value: Any, feature: Any) -> Any:
    """Replaces the numbers in a ClassLabel column by their names. The number -1 means that the row has no label."""
    if value is None or not (names := getattr(getattr(feature, "feature", feature), "names", None)):
        return value
    if hasattr(feature, "feature"):  # The row has a list of tags.
        return None if -1 in value else [names[number] for number in value]
    return names[int(value)] if value >= 0 else None


def is_json_line(line: str) -> bool:
    return bool(re.fullmatch(r'\s*\{\s*".*\}\s*', line))


def is_json(lines: Sequence[str]) -> bool:
    """Tells whether a file is JSON. JSON lines below a title count too, so that the error can name the title."""
    first = [line[:100] for line in lines[:100] if line.strip()][:3]
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', "".join(first))) or sum(line[:2] == '{"' for line in first) > 1


def find_split(folder: str, split: str, usual_names: Sequence[str] = ()) -> str | None:
    """Finds the file for the split "train", "eval" or "predict" in a folder or archive, trying `usual_names` first."""
    if files.is_folder(folder):
        paths = [os.path.join(folder, name) for name in files.names_in(folder) if name[0] not in ".~"]
        paths = [path for path in paths if not files.is_folder(path)]
        usual = [path for name in usual_names if files.exists(path := os.path.join(folder, name))]
    elif (paths := members(folder)) != [folder]:
        usual = [path for name in usual_names for path in paths if path.endswith(f"/{name}")]
    else:
        raise UserError(f"{folder}: no such folder or zip file.")
    named = [path for path in paths if split in _splits_named_in(path)]
    exact = [path for path in named if re.search(rf"/({_SPLIT_WORDS[split]})\.\w+({COMPRESSION})?$", path.lower())]
    # A file such as train_val.csv has the names of two splits. It can only be the training file.
    matches = usual[:1] or exact or [path for path in named if _splits_named_in(path) == [split]]
    if not matches and split == "train":
        matches = [path for path in named if "predict" not in _splits_named_in(path)]
    if len(matches) > 1:
        raise UserError(f"{folder}: holds {some_of(matches)}. Name one as --{split}_file.")
    return next(iter(matches), None)


def _splits_named_in(path: str) -> list[str]:
    words = [] if _NOT_DATA.search(path) else re.findall("[a-z]+", os.path.basename(path).lower())
    return [split for split, names in _SPLIT_WORDS.items() if set(names.split("|")).intersection(words)]

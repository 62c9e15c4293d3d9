"""Reads corpora in any of the usual layouts, as one stream of lines and document ends."""

import collections
import dataclasses
import itertools
import logging
import pickle
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.readers import labelled_texts, tables
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.readers.lines import members, read_lines
from wwm_tf.readers.unknown_text import refuse_mostly_unknown

if TYPE_CHECKING:
    from wwm_tf.text.tokenizer import Tokenizer

LAYOUTS = {
    "blocks": "a blank line between documents",
    "paragraphs": "one document in each file",
    "lines": "one document on each line",
    "json_lines": "JSON lines",
    "table": "a table with a document in each row",
    "wikiextractor": "WikiExtractor's <doc> format",
    "pickle": "exBERT's pickled pairs",
}
END_OF_DOCUMENT = ""  # The stream of lines holds no other empty line.

_DOC_TAG = re.compile(r"<doc( [^\n]*)?>|</doc>", re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000  # A file's layout is detected from this much of it.
_SAMPLED_ROWS = 50
_MAX_PICKLE_BYTES = 4 << 30  # A pickle can only be read whole.

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Corpus:
    paths_by_pattern: dict[str, list[str]]
    encoding: str = "utf-8"
    layout: str = "auto"
    text_field: str | None = None
    tokenizer: "Tokenizer | None" = None  # If it is set, a file that is mostly [UNK] for it is refused.
    # Reading fills in the following fields.
    layouts_read: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    empty_paths: list[str] = dataclasses.field(default_factory=list)
    _column_reports: set[str] = dataclasses.field(default_factory=set)

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.paths_by_pattern.values() for path in paths]

    def read(self, on_progress: Callable[[int], object] = lambda stored_bytes: None) -> Iterator[str]:
        """Yields every line of text, and END_OF_DOCUMENT at least once after each document."""
        done = 0  # The stored bytes of the files that have been read.
        for pattern, paths in self.paths_by_pattern.items():
            files_before = self.layouts_read.total()
            for path in paths:
                for member in members(path):
                    # A position in a zip's member counts unpacked bytes, so it cannot show progress.
                    yield from self._read_file(member, on_progress if member == path else lambda position: None, done)
                on_progress(done := done + files.size(path))
            if self.layouts_read.total() == files_before:
                raise UserError(f"{paths[0] if len(paths) == 1 else pattern}: holds no text.")

    def _read_file(self, path: str, on_progress: Callable[[int], object], bytes_before: int) -> Iterator[str]:
        file = DataFile(path, self.encoding)
        layout, lines = self._open(file, lambda position: on_progress(bytes_before + position))
        head, lines = tables.peek(lines, _SAMPLED_ROWS, bool)
        if not any(head):
            self.empty_paths.append(path)
            return
        if self.tokenizer:
            refuse_mostly_unknown(file, head, self.tokenizer)
        self.layouts_read[layout] += 1
        yield from itertools.chain(itertools.dropwhile(lambda line: line == END_OF_DOCUMENT, lines), [END_OF_DOCUMENT])

    def _open(self, file: DataFile, on_progress: Callable[[int], object]) -> tuple[str, Iterator[str]]:
        path, ending = file.path, file.ending
        if self.layout == "pickle" or (self.layout == "auto" and ending in (".pkl", ".pickle")):
            return "pickle", _pickled_documents(path)
        if ending in tables.BINARY_ENDINGS:
            return "table", self._table_documents(file, None)
        rest = read_lines(path, self.encoding, on_progress)
        sample, rest = tables.peek(rest, _SAMPLE_CHARACTERS, lambda line: len(line) + 1)
        layout = _detect_layout(ending, [line.strip() for line in sample]) if self.layout == "auto" else self.layout
        if layout in ("json_lines", "table"):
            return layout, self._table_documents(file, rest)
        lines = map(str.strip, rest)
        if layout == "lines":
            return layout, (item for line in lines for item in (line, END_OF_DOCUMENT))
        if layout == "wikiextractor":
            return layout, _tagged_documents(path, lines)
        return layout, filter(None, lines) if layout == "paragraphs" else lines

    def _table_documents(self, file: DataFile, lines: Iterable[str] | None) -> Iterator[str]:
        flags = ColumnOptions(text_column=self.text_field)
        table = tables.read_table(file, flags, sample_size=_SAMPLED_ROWS, lines=lines)
        if not table.sample:
            return
        expected = Expected(False, reads_labels=False, text_flag="text_field")
        found, report = labelled_texts.choose_columns(table, flags, expected)
        if report and report not in self._column_reports:
            self._column_reports.add(report)
            _log.info("%s: %s", file, report)
        names = list(found.values())
        for row in table.rows:
            # Records that were gathered from several sources may call their text by either usual name.
            present = [name for name in names if name in row.fields] or sorted({"text", "content"} & {*row.fields})
            if not present:
                raise UserError(f'{row.place}: has no "{names[0]}" field. Name the right one with --text_field.')
            text = tables.as_text([row.fields[name] for name in present], "\n")
            yield from filter(None, map(str.strip, re.split("[\r\n]", text)))
            yield END_OF_DOCUMENT


def find_files(patterns: str, excluded: Collection[str] = ()) -> dict[str, list[str]]:
    """Returns the files of each comma-separated path, folder or glob. A file that is named twice is read once."""
    outputs = {files.canonical(path) for path in excluded}
    seen: set[str] = set()
    found = {}
    for pattern in files.split_list(patterns) or [patterns]:
        matches = [path for path in files.matching(pattern) if files.canonical(path) not in outputs]
        if not matches:
            raise UserError(f"{pattern}: no such file." if pattern else "--input_file is empty.")
        if new := [path for path in matches if files.canonical(path) not in seen]:
            found[pattern] = new
            seen.update(map(files.canonical, new))
    return found


def _detect_layout(ending: str, sample: list[str]) -> str:
    head = list(itertools.islice(filter(None, sample), _SAMPLED_ROWS))
    if any(_DOC_TAG.fullmatch(line) for line in head[:10]):  # Ten lines leave room for a title.
        return "wikiextractor"
    if ending in tables.JSON_ENDINGS or is_json(head):
        return "json_lines"
    tabs = [line.count("\t") for line in head]
    has_columns = len(head) > 5 and any(count and 10 * tabs.count(count) > 9 * len(head) for count in set(tabs))
    is_named = ending == ".csv" or (ending == ".tsv" and (any(tabs) or ColumnOptions().is_header(head[:1])))
    if head and (is_named or has_columns or tables.starts_with_header(head, ColumnOptions())):
        return "table"
    blocks = [len(list(lines)) for has_text, lines in itertools.groupby(sample, bool) if has_text]
    # If most blocks have one line, the blank lines separate the paragraphs of one document.
    return "paragraphs" if 2 * blocks.count(1) > len(blocks) else "blocks"


def _tagged_documents(path: str, lines: Iterable[str]) -> Iterator[str]:
    opened_at = None
    for number, line in enumerate(lines, 1):
        if line.startswith("<") and _DOC_TAG.fullmatch(line):
            opened_at = None if line.startswith("</") else number
            yield END_OF_DOCUMENT
        elif line:
            yield line
    if opened_at:
        raise UserError(f"{path}:{opened_at}: this <doc> is never closed. The file was cut short.")


class _PlainUnpickler(pickle.Unpickler):
    """Refuses every class and function, so that the pickle cannot run code. Lists and strings need none."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and code is never loaded from a file")


def _pickled_documents(path: str) -> Iterator[str]:
    """Reads the [positives, negatives] of exBERT's data_preprocess.py. The negative pairs only repeat the texts."""
    if files.size(path) > _MAX_PICKLE_BYTES:
        raise UserError(f"{path}: over the limit of {_MAX_PICKLE_BYTES >> 30} GB for a pickle. Pass the text files.")
    with files.open_binary(path) as stream:
        try:
            content = _PlainUnpickler(stream).load()
        except Exception as error:  # Unpickling can raise nearly anything.
            raise UserError(f"{path}: cut short, damaged, or not a pickle of texts ({first_line(error)}).") from None
    match content:
        case [list(positives), list()] if all(isinstance(pair, str) for pair in positives):
            pairs = (filter(None, map(str.strip, re.split(r"\[CLS\]|\[SEP\]|[\r\n]", pair))) for pair in positives)
            return (line for texts in pairs for line in (*texts, END_OF_DOCUMENT))
    raise UserError(f"{path}: does not hold exBERT's [positives, negatives], two lists of texts.")

"""Reads corpora in any of the usual layouts, as one cleaned stream of lines and document ends."""

import collections
import dataclasses
import functools
import itertools
import logging
import operator
import pickle
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from wwm_tf.errors import UserError, counted, first_line, some_of
from wwm_tf.io import files, progress
from wwm_tf.readers import labelled_texts, tables
from wwm_tf.readers.archives import members, split_container
from wwm_tf.readers.cohesion import FEWEST_LINES, Cohesion
from wwm_tf.readers.columns import ColumnOptions, Expected, named_for, plain_name
from wwm_tf.readers.corpus_layouts import (
    DOC_TAG,
    LAYOUTS,
    MARKDOWN_ENDINGS,
    SAMPLED_ROWS,
    LayoutDetector,
    separated_pages,
)
from wwm_tf.readers.data_file import DataFile, is_json_line
from wwm_tf.readers.lines import read_chunks, split_lines
from wwm_tf.readers.unknown_text import refuse_mostly_unknown

if TYPE_CHECKING:
    from wwm_tf.readers.cleaning.cleaned_text import CleanedText, Mapper
    from wwm_tf.text.tokenizer import Tokenizer

END_OF_DOCUMENT = ""  # The stream of lines holds no other empty line.

_SAMPLE_CHARACTERS = 1_000_000  # A file's layout is detected from this much of it.
_UNLIKE_LENGTHS = 3  # The texts of a pair seldom differ in length by this factor.
_MAX_PICKLE_BYTES = 4 << 30  # A pickle can only be read whole.

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Corpus:
    paths_by_pattern: dict[str, list[str]]
    encoding: str = "utf-8"
    layout: str = "auto"
    text_field: str | None = None
    tokenizer: "Tokenizer | None" = None  # If it is set, a file that is mostly [UNK] for it is refused.
    header: bool | None = None
    remove_markup: bool = True
    remove_duplicates: bool = True
    remove_boilerplate: bool = True

    def __post_init__(self) -> None:
        self.layouts_read: collections.Counter[str] = collections.Counter()
        self.empty_paths: list[str] = []
        self._columns = ColumnOptions(text_column=self.text_field, header=self.header)
        self._detector = LayoutDetector(self._columns)
        self._column_reports: set[str] = set()
        self._cleaned: CleanedText | None = None

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.paths_by_pattern.values() for path in paths]

    def clean(self, scratch: str | None = None, mapper: "Mapper" = map) -> "CleanedText":
        """Reads and cleans the files, unless that has been done. The text is then kept in a temporary file.

        Args:
            scratch: A local folder for that file. By default, it is the system's temporary folder.
            mapper: A function like `map`, which may spread the work over several processes.
        """
        from wwm_tf.readers.cleaning.cleaned_text import CleanedText  # Its libraries would slow down --help.

        if not self._cleaned:
            steps = self.remove_markup, self.remove_duplicates, self.remove_boilerplate
            with progress.bar("Cleaning", self.stored_bytes, "B", unit_scale=True) as bar:
                self._cleaned = CleanedText(self._files(lambda done: bar.update(done - bar.n)), scratch, mapper, *steps)
        return self._cleaned

    def read(self, on_progress: Callable[[int], object] = lambda stored_bytes: None) -> Iterator[str]:
        """Yields every line of the cleaned text, and END_OF_DOCUMENT at least once after each document."""
        total = self.stored_bytes
        return self.clean().read(lambda share: on_progress(round(share * total)))

    def summary(self) -> Iterator[str]:
        """Yields sentences on how the files were read, and on what was removed."""
        cleaned = self.clean()
        for layout, count in self.layouts_read.items():
            yield f"Read {counted(count, 'file')} as {layout} ({LAYOUTS[layout]})."
        if self.empty_paths:
            yield f"Found no text in {some_of(self.empty_paths)}."
        yield from cleaned.summary()

    @functools.cached_property
    def stored_bytes(self) -> int:
        return sum(files.size(split_container(path)[0]) for path in self.paths)

    def _files(self, on_progress: Callable[[int], object]) -> Iterator[tuple[bool, Iterator[str]]]:
        """Yields whether each file that has text is named as Markdown, and its lines."""
        done, is_only_path = 0, len(self.paths) == 1  # `done` counts the stored bytes of the files that were read.
        for pattern, paths in self.paths_by_pattern.items():
            files_before = self.layouts_read.total()
            for path in paths:
                inside, size = members(path), files.size(split_container(path)[0])
                for index, member in enumerate(inside):
                    on_progress(done + size * index // len(inside))
                    # A position in an archive's member counts unpacked bytes, so it cannot show progress.
                    report = functools.partial(_report, on_progress, done) if member == path else lambda position: None
                    file = DataFile(member, self.encoding)
                    if lines := self._read_file(file, report, is_only_path and len(inside) == 1):
                        yield file.ending in MARKDOWN_ENDINGS, lines
                on_progress(done := done + size)
            if self.layouts_read.total() == files_before:
                raise UserError(f"{paths[0] if len(paths) == 1 else pattern}: holds no text.")
        self._detector.finish()

    def _read_file(self, file: DataFile, on_progress: Callable[[int], object], is_only: bool) -> Iterator[str] | None:
        layout, lines = self._open(file, on_progress, is_only)
        head, lines = tables.peek(itertools.dropwhile(operator.not_, lines), SAMPLED_ROWS, bool)
        if not head:
            self.empty_paths.append(file.path)
            return None
        if self.tokenizer:
            refuse_mostly_unknown(file, head, self.tokenizer)
        self.layouts_read[layout] += 1
        return itertools.chain(lines, [END_OF_DOCUMENT])

    def _open(self, file: DataFile, on_progress: Callable[[int], object], is_only: bool) -> tuple[str, Iterator[str]]:
        path, ending, layout = file.path, file.ending, self.layout
        if layout == "pickle" or (layout == "auto" and ending in (".pkl", ".pickle")):
            return "pickle", _pickled_documents(path)
        if ending in tables.BINARY_ENDINGS:
            return "table", self._table_documents(tables.read_table(file, self._columns, sample_size=SAMPLED_ROWS))
        head, chunks = tables.peek(read_chunks(path, self.encoding, on_progress), _SAMPLE_CHARACTERS, len)
        if layout == "auto":
            sample = [line.strip() for line in split_lines(path, head)]
            layout = self._detector.detect(path, ending, sample, is_only)
        if layout == "json_lines" and not is_json_line("".join(head).lstrip("\ufeff \t\n").partition("\n")[0]):
            rows = tables.streamed_json_rows(path, chunks)  # A list is often one line, of any length.
            return layout, self._table_documents(tables.Table(path, rows, "records", SAMPLED_ROWS))
        unstripped = split_lines(path, chunks)
        if layout in ("json_lines", "table"):
            table = tables.read_table(file, self._columns, sample_size=SAMPLED_ROWS, lines=unstripped)
            return layout, self._table_documents(table)
        lines = map(str.strip, unstripped)
        if layout == "lines":
            return layout, itertools.chain.from_iterable(zip(lines, itertools.repeat(END_OF_DOCUMENT)))
        if layout == "pages":
            return layout, separated_pages(lines)
        if layout == "wikiextractor":
            return layout, _tagged_documents(path, lines)
        return layout, filter(None, lines) if layout == "paragraphs" else lines

    def _table_documents(self, table: tables.Table) -> Iterator[str]:
        if not table.sample:
            return
        expected = Expected(False, reads_labels=False, text_flag="text_field")
        found, report = labelled_texts.choose_columns(table, self._columns, expected)
        if report and report not in self._column_reports:
            self._column_reports.add(report)
            _log.info("%s: %s", table.origin, report)
        names = [found[role] for role in ("text", "text_b") if role in found]
        if self.layout == "auto" and len(names) > 1 and not named_for("text_b", table.names):
            _refuse_unlike_columns(table, names)
        table.wanted.update(names)
        if self.layout == "auto" and len(table.sample) == 1:
            _refuse_wrapped_rows(table.sample[0], names[0])
        for row in table.rows:
            fields = row.fields
            # Records that were gathered from several sources may call their text by either usual name.
            if not (present := [name for name in names if name in fields] or sorted({"text", "content"} & {*fields})):
                raise UserError(f'{row.place}: has no "{names[0]}" field. Name the right one with --text_field.')
            for name in present:
                text = fields[name] if isinstance(fields[name], str) else _field_text(row, fields[name])
                if "\n" in text or "\r" in text:
                    yield from filter(None, map(str.strip, re.split("[\r\n]", text)))
                elif text := text.strip():
                    yield text
            yield END_OF_DOCUMENT


def _report(on_progress: Callable[[int], object], bytes_before: int, position: int) -> None:
    on_progress(bytes_before + position)


def _refuse_unlike_columns(table: tables.Table, names: list[str]) -> None:
    """Without a header, a label, a date or an author's name looks like the first text of a pair."""
    columns = [[tables.as_text(row.fields.get(name)) for row in table.sample] for name in names]
    shorter, longer = sorted(sum(map(str.isalpha, "".join(cells))) for cells in columns)
    if longer > _UNLIKE_LENGTHS * shorter:
        raise UserError(
            f"{table.origin}: cannot tell whether both columns {' and '.join(names)} hold text. "
            "Pass --text_field with one of them, or --input_layout=table to read both."
        )


def _refuse_wrapped_rows(only_row: tables.Row, name: str) -> None:
    """A file such as {"text": [...], "label": [...]} is one record, but its texts are not one document."""
    if not isinstance(items := only_row.fields[name], list) or len(items) < FEWEST_LINES:
        return
    if not Cohesion.of([_field_text(only_row, item) for item in items]).is_related:
        raise UserError(
            f'{only_row.place}: "{name}" lists texts that may not belong together. Save each as an object of its own, '
            "or pass --input_layout=json_lines if they are one document."
        )


def _field_text(row: tables.Row, value: Any) -> str:
    """Gives each item of a list its own line. An object gives only its text, and not a role or a label beside it."""
    if isinstance(value, list):
        return "\n".join(_field_text(row, item) for item in value)
    if not (isinstance(value, dict) and value):
        return tables.as_text(value)
    fields = {plain_name(key): item for key, item in value.items()}
    if not (usual := named_for("text", fields) or sorted({"value"} & {*fields})):
        raise UserError(
            f'{row.place}: the text is an object, and none of its fields ({some_of(fields)}) is named like "text". '
            "Save each document as an object of its own, with its text in one field."
        )
    return _field_text(row, fields[usual[0]])


def find_files(patterns: str, excluded: Collection[str] = ()) -> dict[str, list[str]]:
    """Returns the files of each comma-separated path, folder or glob. A file that is named twice is read once."""
    outputs = {files.canonical(path) for path in excluded}
    seen: set[str] = set()
    found = {}
    for pattern in files.split_list(patterns) or [patterns]:
        stored, inner = split_container(pattern)
        named = [pattern] if inner and files.is_regular(stored) else files.matching(pattern)
        matches = [path for path in named if files.canonical(path) not in outputs]
        if not matches:
            raise UserError(f"{pattern}: no such file." if pattern else "--input_file is empty.")
        if new := [path for path in matches if files.canonical(path) not in seen]:
            found[pattern] = new
            seen.update(map(files.canonical, new))
    return found


def _tagged_documents(path: str, lines: Iterable[str]) -> Iterator[str]:
    opened_at = None
    for number, line in enumerate(lines, 1):
        if line.startswith("<") and DOC_TAG.fullmatch(line):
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

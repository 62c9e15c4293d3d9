"""Reads every kind of table: TSV, CSV, JSON, JSON lines, Parquet and spreadsheets. See docs/files.md."""

import dataclasses
import io
import itertools
import logging
import math
import re
import statistics
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Literal, NamedTuple

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.readers import delimited
from wwm_tf.readers.archives import SPREADSHEETS, open_content, seeks_cheaply, split_container
from wwm_tf.readers.columns import ColumnOptions, plain_name
from wwm_tf.readers.data_file import DataFile, is_json, is_json_line
from wwm_tf.readers.delimited import Record
from wwm_tf.readers.json_stream import json_items
from wwm_tf.readers.nested import parsed

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
BINARY_ENDINGS = (".parquet", ".xlsx", ".xls", ".ods")
ENDINGS = (".csv", ".tsv", *JSON_ENDINGS, *BINARY_ENDINGS)
SAMPLE_ROWS = 1000
_TITLE_ROWS = 5
_MAX_HELD_PARQUET_BYTES = 1 << 30  # In a compressed tar or a pipe, a Parquet file can only be read whole.
_PARQUET_BATCH_BYTES = 4 << 20
_MAX_BOOK_BYTES = 512 << 20  # A workbook can only be read whole.

_log = logging.getLogger(__name__)


class Row(NamedTuple):
    prefix: str  # The start of a message, such as "dev.tsv:".
    line: int
    fields: dict[str, Any]  # The keys are column names in lower case, or "1", "2" and so on if there are none.

    @property
    def place(self) -> str:
        return f"{self.prefix}{self.line}"


@dataclasses.dataclass
class Table:
    """`rows` yields every row once, as it is read. `sample` holds the first rows, and `names` their columns."""

    origin: str
    rows: Iterator[Row]
    kind: Literal["records", "header", "no_header", "lines"]  # "lines" is plain text, whose only column is "1".
    sample_size: int = SAMPLE_ROWS
    wanted: set[str] = dataclasses.field(default_factory=set)  # Once it is filled, later rows may lack other columns.

    def __post_init__(self) -> None:
        self.sample, self.rows = peek(self.rows, self.sample_size)
        self.names = list(dict.fromkeys(name for row in self.sample for name in row.fields))


def read_table(
    file: DataFile,
    flags: ColumnOptions,
    may_be_lines: bool = False,
    sample_size: int = SAMPLE_ROWS,
    lines: Iterable[str] | None = None,
    keeps_indents: bool = False,
) -> Table:
    """Opens a table. The format, the separator and the header are detected from its first `sample_size` lines.

    With `may_be_lines`, a file is plain text unless its name, the flags or its first line show it to be a table.
    `lines` are the file's lines, if the caller has begun to read them. `keeps_indents` keeps the spaces at the
    start of each cell, which entity offsets count.
    """
    origin, ending = file.path, file.ending
    if ending == ".parquet":
        wanted: set[str] = set()
        return Table(origin, _parquet_rows(origin, wanted), "records", sample_size, wanted)
    if ending in BINARY_ENDINGS:
        return _with_header(file, sheet_records(origin), flags, sample_size, keeps_indents)
    head, lines = peek(lines or file.each_line(), sample_size, lambda line: bool(line.strip().strip("[{")))
    sample = [line for line in head if line.strip()]
    other_separators = "" if may_be_lines and ending == ".tsv" else ",;|"
    may_be_lines = may_be_lines and ending not in ENDINGS and not (flags.given or flags.header)
    is_whole = len(sample) < sample_size
    if not sample or ending in JSON_ENDINGS or (_is_surely_json(sample, is_whole) if may_be_lines else is_json(sample)):
        return Table(origin, json_rows(file, lines), "records", sample_size)
    if may_be_lines and ((is_whole and len(sample) == 1) or not starts_with_header(sample, flags)):
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        return Table(origin, (Row(f"{origin}:", n, {"1": line}) for n, line in numbered), "lines", sample_size)
    separator = delimited.choose_separator(sample, flags.is_header, other_separators)
    keeps_indents = keeps_indents and f"{separator} " not in sample[0]  # The spaces may only pad the separators.
    if separator == "\t" or (separator is None and ending != ".csv"):
        may_join_lines = bool(separator or flags.header or flags.is_header(delimited.loose_rows(sample, "\t")[0]))
        records = delimited.split_tsv(lines, sample, may_join_lines)
    else:  # In a CSV file of one column, an occasional comma is part of the text.
        separator = separator or ("," if delimited.usual_width(sample[1:], ",") > 1 else "\t")
        records = delimited.split_csv(origin, lines, separator, keeps_indents)
    return _with_header(file, records, flags, sample_size, keeps_indents)


def peek[T](items: Iterable[T], limit: int, size: Callable[[T], int] = lambda item: 1) -> tuple[list[T], Iterator[T]]:
    """Returns the first items, until their sizes add up to `limit`, and an iterator over all the items."""
    head, rest = [], iter(items)
    for item in rest:
        head.append(item)
        if (limit := limit - size(item)) <= 0:
            break
    return head, itertools.chain(head, rest)


def as_text(value: Any, between: str = " ") -> str:
    """Returns a field as text. A missing value is empty, and the items of a list or object are joined."""
    if isinstance(value, str | bytes):  # Some programs write Parquet's strings as binary.
        return (value if isinstance(value, str) else value.decode(errors="replace")).strip()
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return between.join(filter(None, (as_text(item, between) for item in items)))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def json_rows(file: DataFile, lines: Iterable[str]) -> Iterator[Row]:
    """Yields the objects of JSON lines or of one JSON list."""
    head, lines = peek(lines, 1, lambda line: bool(line.strip()))
    if file.json_lines is None and head and not is_json_line(head[-1]):
        yield from streamed_json_rows(file.path, (f"{line}\n" for line in lines))
        return
    prefix = f"{file}:" if file.json_lines is None else f"{file}: row "
    for number, value in file.json_values(lines):
        if isinstance(value, list):
            yield from map(_record, itertools.repeat(f"{file}:{number}: item "), itertools.count(1), value)
        else:
            yield _record(prefix, number, value)


def streamed_json_rows(origin: str, chunks: Iterable[str]) -> Iterator[Row]:
    """Yields the objects of a JSON list, or objects that follow each other. A string in a list is a row's "text"."""
    for line, number, value in json_items(origin, chunks):
        if number:
            yield _record(f"{origin}:{line}: item ", number, {"text": value} if isinstance(value, str) else value)
        else:
            yield _record(f"{origin}:", line, value)


def _record(prefix: str, number: int, value: Any) -> Row:
    if not isinstance(value, dict):
        raise UserError(f"{prefix}{number}: expected a JSON object, found a {type(value).__name__}.")
    return Row(prefix, number, {plain_name(key): field for key, field in value.items()})


def _is_surely_json(sample: list[str], is_whole: bool) -> bool:
    """Tells JSON from plain text that only starts like it. Either the whole file or most of its lines must parse."""
    if all(re.match(r'\s*\{\s*"', line) for line in sample):
        return 2 * sum(isinstance(parsed(line), dict) for line in sample) > len(sample)
    text = "\n".join(sample).strip()
    return is_json(sample) and (isinstance(parsed(text), dict | list) if is_whole else text.startswith("["))


def starts_with_header(sample: list[str], flags: ColumnOptions) -> bool:
    """Tells a header from a text that mentions a column name. Such a text has spaces, or the lines below differ."""
    for index, separator in [*itertools.product(range(_TITLE_ROWS + 1), "\t"), *itertools.product([0], ",;|")]:
        cells, *below = delimited.loose_rows(sample[index:], separator) or [[]]
        if sum(map(bool, cells)) > 1 and flags.is_header(cells, below) and (separator == "\t" or " " not in sample[0]):
            return delimited.usual_width(sample[index + 1 :] or sample, separator, 0.9) == len(cells)
    return False


def _with_header(
    file: DataFile, records: Iterator[Record], flags: ColumnOptions, size: int, keeps_indents: bool
) -> Table:
    head, records = peek(records, size)
    rows = [[cell.strip() for cell in cells] for _, cells in head] or [[]]
    width = statistics.mode(map(len, rows))
    start = flags.find_header(file.path, rows, _TITLE_ROWS)
    header = [] if start is None else rows[start]
    if start is not None:
        width, records = len(header), itertools.islice(records, start + 1, None)
        if start or file.ending not in ENDINGS:
            title = " The lines above it are left out as a title." if start else ""
            _log.info("%s: line %d is the header.%s", file, head[start][0], title)
    names: list[str] = []
    for number, cell in enumerate(header or [""] * width, 1):
        name = plain_name(cell) or str(number)
        names.append(f"{name}.{number}" if name in names else name)
    # A file for prediction may keep the header of the labelled files, and lack only the last column.
    shortest = width - all(len(row) == width - 1 for row in rows[(start or 0) + 1 :]) if header else width

    def fitted(prefix: str) -> Iterator[Row]:
        for number, cells in records:
            cells = [cell.rstrip() if keeps_indents else cell.strip() for cell in cells]
            if len(cells) != width and (len(cells) < shortest or any(cells[width:])):
                raise UserError(
                    f"{prefix}{number}: has {len(cells)} columns, where {width} are expected. Add what is missing, "
                    "or put a text that holds the separator in double quotes."
                )
            if cells != header or width == 1:  # Concatenated files repeat their header.
                yield Row(prefix, number, dict(itertools.zip_longest(names, cells[:width], fillvalue="")))

    return Table(file.path, fitted(f"{file}:"), "header" if header else "no_header", size)


def _parquet_rows(path: str, wanted: set[str]) -> Iterator[Row]:
    import pyarrow.parquet

    with open_content(path) as (content, _):
        try:
            source = content if seeks_cheaply(path) else pyarrow.BufferReader(_held_parquet(path, content))
            # With its defaults, pyarrow would hold whole row groups, each of which may be the whole file.
            stored = pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
            size = sum(stored.metadata.row_group(index).total_byte_size for index in range(stored.num_row_groups))
            batch_size = min(1 + _PARQUET_BATCH_BYTES * stored.metadata.num_rows // (size + 1), SAMPLE_ROWS)
            prefix, numbers = f"{path}: row ", itertools.count(1)
            for batch in stored.iter_batches(batch_size, use_threads=False):
                columns = zip(map(plain_name, batch.schema.names), batch.columns, strict=True)
                cells = {name: column.to_pylist() for name, column in columns if not wanted or name in wanted}
                for values in zip(*cells.values(), strict=True):
                    yield Row(prefix, next(numbers), dict(zip(cells, values, strict=True)))
        except pyarrow.ArrowException as error:
            raise UserError(f"{path}: cut short, damaged, or not a Parquet file ({first_line(error)}).") from None


def _held_parquet(path: str, content: IO[bytes]) -> bytearray:
    held = bytearray()
    while chunk := content.read(1 << 20):
        held += chunk
        if len(held) > _MAX_HELD_PARQUET_BYTES:
            limit = f"{_MAX_HELD_PARQUET_BYTES >> 30} GB for a Parquet file in a compressed archive"
            raise UserError(f"{path}: over the limit of {limit}. Unpack it first.")
    return held


def sheet_records(path: str) -> Iterator[Record]:
    """Yields the rows of the only sheet that has content. `book.xlsx/dev` names one sheet of several."""
    import python_calamine

    stored, wanted = split_container(path, SPREADSHEETS)
    with open_content(stored) as (content, _):
        packed = io.BytesIO(content.read())
        if zipfile.is_zipfile(packed) and sum(p.file_size for p in zipfile.ZipFile(packed).filelist) > _MAX_BOOK_BYTES:
            raise UserError(f"{path}: unpacks to over the limit of {_MAX_BOOK_BYTES >> 20} MB. Save it as CSV.")
        try:
            book = python_calamine.load_workbook(io.BytesIO(packed.getvalue()))
            sheets = [book.get_sheet_by_name(name) for name in book.sheet_names if wanted in ("", name)]
        except python_calamine.CalamineError as error:
            raise UserError(f"{path}: cut short, damaged, or not a spreadsheet ({first_line(error)}).") from None
    if len(sheets := [sheet for sheet in sheets if sheet.height]) != 1:
        choices = some_of((f"{stored}/{name}" for name in book.sheet_names), 8)
        raise UserError(f"{path}: has {len(sheets)} sheets with content. Name one sheet: {choices}.")
    for number, values in enumerate(sheets[0].to_python(), (sheets[0].start or (0, 0))[0] + 1):
        # A spreadsheet stores every number as a float.
        cells = [value if isinstance(value, str) else as_text(value).removesuffix(".0") for value in values]
        if any(map(str.strip, cells)):
            yield number, cells

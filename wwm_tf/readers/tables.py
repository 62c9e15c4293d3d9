"""The one reader of tables: TSV, CSV, JSON, JSON lines, Parquet and spreadsheets. See docs/files.md."""

import dataclasses
import io
import itertools
import json
import logging
import math
import re
import statistics
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.readers import delimited
from wwm_tf.readers.columns import ColumnFlags, plain_name
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.readers.delimited import Record
from wwm_tf.readers.lines import SPREADSHEETS, open_content, split_container

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
BINARY_ENDINGS = (".parquet", ".xlsx", ".xls", ".ods")
ENDINGS = (".csv", ".tsv", *JSON_ENDINGS, *BINARY_ENDINGS)
SAMPLE_ROWS = 1000
_TITLE_ROWS = 5
_MAX_BOOK_BYTES = 512 << 20  # A workbook can only be read whole.

_log = logging.getLogger(__name__)


class Row(NamedTuple):
    prefix: str  # Such as "dev.tsv:". All rows share it.
    line: int
    fields: dict[str, Any]  # By column name in lower case. A column without a name has its number, from "1".

    @property
    def place(self) -> str:
        return f"{self.prefix}{self.line}"


@dataclasses.dataclass
class Table:
    """`rows` yields every row once, as it is read. `sample` holds the first of them."""

    origin: str
    rows: Iterator[Row]
    # Records and tables with a header name their columns. Lines are plain text, in the one column "1".
    kind: Literal["records", "header", "no_header", "lines"]
    sample_size: int = SAMPLE_ROWS

    def __post_init__(self) -> None:
        self.sample, self.rows = peek(self.rows, self.sample_size)
        self.names = list(dict.fromkeys(name for row in self.sample for name in row.fields))

    @classmethod
    def of_mappings(cls, origin: str, mappings: Iterable[Mapping[Any, Any]]) -> "Table":
        """Makes a table of rows that are already parsed, such as a list of dictionaries."""
        return cls(origin, (_record(f"{origin}: row ", *item) for item in enumerate(mappings, 1)), "records")


def read_table(
    file: DataFile,
    flags: ColumnFlags,
    may_be_lines: bool = False,
    sample_size: int = SAMPLE_ROWS,
    lines: Iterable[str] | None = None,
) -> Table:
    """Opens a table. The format, the separator and the header are told from its first `sample_size` lines.

    With `may_be_lines`, a file is plain text unless its name, the flags or its first line show it to be a table.
    `lines` are the file's lines, if the caller has begun to read them.
    """
    origin, ending = file.path, file.ending
    if ending == ".parquet":
        return Table.of_mappings(origin, _parquet_rows(origin))
    if ending in BINARY_ENDINGS:
        return _with_header(file, sheet_records(origin), flags, sample_size)
    head, lines = peek(file.each_line() if lines is None else lines, sample_size, lambda line: line.strip().strip("[{"))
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
    if separator == "\t" or (separator is None and ending != ".csv"):
        may_join_lines = bool(separator or flags.header or flags.is_header(delimited.loose_rows(sample, "\t")[0]))
        return _with_header(file, delimited.split_tsv(lines, sample, may_join_lines), flags, sample_size)
    # In a CSV file of one column, the odd comma is text.
    separator = separator or ("," if delimited.usual_width(sample[1:], ",") > 1 else "\t")
    return _with_header(file, delimited.split_csv(origin, lines, separator), flags, sample_size)


def peek[T](
    items: Iterable[T], count: int, counts: Callable[[T], object] = lambda item: True
) -> tuple[list[T], Iterator[T]]:
    """Returns the items up to the `count`th one that counts, and an iterator over all the items."""
    head, rest = [], iter(items)
    for item in rest:
        head.append(item)
        if not (count := count - bool(counts(item))):
            break
    return head, itertools.chain(head, rest)


def as_text(value: Any, between: str = " ") -> str:
    """Returns a field as text. A missing value is empty, and the items of a list or object are joined."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return between.join(filter(None, (as_text(item, between) for item in items)))
    if isinstance(value, bytes):  # Some programs write Parquet's strings as binary.
        return value.decode(errors="replace").strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def json_rows(file: DataFile, lines: Iterable[str]) -> Iterator[Row]:
    """Yields the objects of JSON lines or of one JSON list."""
    prefix = f"{file}:" if file.json_lines is None else f"{file}: row "
    for number, value in file.json_values(lines):
        if isinstance(value, list):
            yield from map(_record, itertools.repeat(f"{file}:{number}: item "), itertools.count(1), value)
        else:
            yield _record(prefix, number, value)


def _record(prefix: str, number: int, value: Any) -> Row:
    if not isinstance(value, Mapping):
        raise UserError(f"{prefix}{number}: expected a JSON object, found a {type(value).__name__}.")
    return Row(prefix, number, {plain_name(str(key)): field for key, field in value.items()})


def _is_surely_json(sample: list[str], is_whole: bool) -> bool:
    """A text may look like the start of JSON, so the file must parse, or most of its lines and the rest look alike."""

    def parses(text: str) -> bool:
        try:
            return isinstance(json.loads(text, strict=False), dict | list)
        except (RecursionError, ValueError):
            return False

    if all(re.match(r'\s*\{\s*"', line) for line in sample):
        return 2 * sum(map(parses, sample)) > len(sample)
    return is_json(sample) and (parses("\n".join(sample)) if is_whole else sample[0].lstrip().startswith("["))


def starts_with_header(sample: list[str], flags: ColumnFlags) -> bool:
    """A text that only mentions a column's name has spaces in it, or is not as wide as the lines below it."""
    for index, separator in [*itertools.product(range(_TITLE_ROWS + 1), "\t"), *itertools.product([0], ",;|")]:
        cells, *below = delimited.loose_rows(sample[index:], separator) or [[]]
        if sum(map(bool, cells)) > 1 and flags.is_header(cells, below) and (separator == "\t" or " " not in sample[0]):
            return delimited.usual_width(sample[index + 1 :] or sample, separator, 0.9) == len(cells)
    return False


def _with_header(file: DataFile, records: Iterator[Record], flags: ColumnFlags, sample_size: int) -> Table:
    origin = file.path
    head, records = peek(records, sample_size)
    rows = [[cell.strip() for cell in cells] for _, cells in head] or [[]]
    width = statistics.mode(map(len, rows))
    start = flags.find_header(origin, rows, _TITLE_ROWS)
    header = [] if start is None else rows[start]
    if start is not None:
        if start or file.ending not in ENDINGS:
            title = " The lines above it are left out as a title." if start else ""
            _log.info("%s: line %d is the header.%s", origin, head[start][0], title)
        width, records = len(header), itertools.islice(records, start + 1, None)
    names: list[str] = []
    for number, cell in enumerate(header or [""] * width, 1):
        name = plain_name(cell) or str(number)
        names.append(f"{name}.{number}" if name in names else name)
    # A file for prediction may keep the header of the labelled files, and lack only the last column.
    shortest = width - all(len(row) == width - 1 for row in rows[(start or 0) + 1 :]) if header else width

    def fitted(prefix: str) -> Iterator[Row]:
        for number, cells in records:
            cells = [cell.strip() for cell in cells]
            if len(cells) != width and (len(cells) < shortest or _filled_width(cells) > width):
                raise UserError(
                    f"{prefix}{number}: has {len(cells)} columns, where {width} are expected. Add what is missing, "
                    "or put a text that holds the separator in double quotes."
                )
            if cells != header or width == 1:  # Files that were joined end to end repeat their header.
                yield Row(prefix, number, dict(itertools.zip_longest(names, cells[:width], fillvalue="")))

    return Table(origin, fitted(f"{origin}:"), "header" if header else "no_header", sample_size)


def _filled_width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell), default=0)


def _parquet_rows(path: str) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with open_content(path) as (content, _):
        try:
            stored = pyarrow.parquet.ParquetFile(content if content.seekable() else io.BytesIO(content.read()))
            for batch in stored.iter_batches(SAMPLE_ROWS):
                yield from batch.to_pylist()
        except pyarrow.ArrowException as error:
            raise UserError(f"{path}: cut short, damaged, or not a Parquet file ({first_line(error)}).") from None


def sheet_records(path: str) -> Iterator[Record]:
    """Yields the rows of a workbook's only filled sheet. `book.xlsx/dev` names one sheet of several."""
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
        cells = [as_text(value).removesuffix(".0" if isinstance(value, float) else "") for value in values]
        if any(cells):
            yield number, cells

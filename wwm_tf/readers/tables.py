"""Cuts a TSV or CSV file into cells, as a script wrote it or as a spreadsheet saved it."""

import collections
import csv
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import MAX_BYTES, DataFile
from wwm_tf.readers.lines import plain_ending

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 50
_TITLE_LINES = 5


@dataclasses.dataclass(frozen=True, slots=True)
class Row:
    place: str  # For a message: the file and the line.
    cells: list[str]


def read_rows(
    file: DataFile, lines: Sequence[str], is_header: Callable[[list[str]], bool], may_be_one_column: bool
) -> list[Row]:
    """The rows that hold anything, all as wide as the first. A title above a header is left out."""
    separator, skipped = separator_and_title(file, lines, is_header, may_be_one_column)
    lines = [""] * skipped + list(lines[skipped:])
    rows = _split_at_tabs(file, lines) if separator == "\t" else list(_quoted_rows(file, lines, separator))
    if not rows:
        raise UserError(f"{file}: is empty.")
    width = max(_filled_width(rows[0].cells), collections.Counter(len(row.cells) for row in rows).most_common(1)[0][0])
    if is_header(rows[0].cells):
        width = min(width, len(rows[0].cells))
    # A file for prediction may keep the header of its labelled kin, and lack only the last column.
    lacks_last = is_header(rows[0].cells) and all(len(row.cells) == width - 1 for row in rows[1:])
    return [fitted(row, width, separator, lacks_last or row is rows[0]) for row in rows]


def each_row(file: DataFile, lines: Iterable[str], separator: str, skipped: int) -> Iterator[Row]:
    """As they come. With no later rows to go by, a line with tabs is one row, and is unquoted if that is clean."""
    kept = itertools.chain([""] * skipped, itertools.islice(lines, skipped, None))
    if separator != "\t":
        yield from _quoted_rows(file, kept, separator)
        return
    for number, line in enumerate(kept, 1):
        if line.strip():
            yield _row(file, number, _split_at_tabs(file, [line])[0].cells if line.strip('"\t ') else [""])


def fitted(row: Row, width: int, separator: str, may_be_short: bool = False) -> Row:
    if _filled_width(row.cells) > width or (len(row.cells) < width and not may_be_short):
        hint = "" if separator == "\t" else f' Put a text that holds "{separator}" in double quotes.'
        raise UserError(f"{row.place}: has {len(row.cells)} columns, where {width} are expected.{hint}")
    return Row(row.place, [*row.cells, *[""] * width][:width])


def separator_and_title(
    file: DataFile, lines: Sequence[str], is_header: Callable[[list[str]], bool], may_be_one_column: bool
) -> tuple[str, int]:
    """The separator, and how many lines stand above the header."""
    sample = [(index, line) for index, line in enumerate(lines[: 20 * _SAMPLE_LINES]) if line.strip()][:_SAMPLE_LINES]
    cells = {mark: [loose_cells(line, mark) for _, line in sample] for mark in _SEPARATORS}
    for position, (index, _) in enumerate(sample[: _TITLE_LINES + 1]):
        for mark, rows in cells.items():
            is_under_title = all(sum(map(bool, row)) < 2 or len(row) != len(rows[position]) for row in rows[:position])
            if len(rows[position]) > 1 and is_header(rows[position]) and is_under_title:
                return mark, index
    is_csv = plain_ending(file.path) == ".csv"
    if sample and is_header(cells["\t"][0]):  # Of one column.
        return "," if is_csv else "\t", 0
    # Commas are common in text, so in a file that may be plain text only its name can make them separators.
    for mark in _SEPARATORS if is_csv or not may_be_one_column else "\t":
        widths = collections.Counter(len(row) for row in cells[mark])
        if any(width > 1 and 2 * count > len(sample) for width, count in widths.items()):
            return mark, 0
    return "," if is_csv else "\t", 0


def loose_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator))]


def _split_at_tabs(file: DataFile, lines: Sequence[str]) -> list[Row]:
    """In Google's TSV files a quote is text, and in a spreadsheet's it encloses a cell. No row is ever swallowed."""
    plain = [_row(file, number, line.split("\t")) for number, line in enumerate(lines, 1) if line.strip()]
    if not any(cell.startswith('"') for row in plain for cell in row.cells):
        return plain
    try:
        quoted = list(_quoted_rows(file, lines, "\t"))
    except UserError:
        return plain
    plain_widths, quoted_widths = ([len(row.cells) for row in rows] for rows in (plain, quoted))
    if len(set(plain_widths)) > 1:  # Cells of several lines would explain that.
        has_swallowed = any("\t" in cell and "\n" in cell for row in quoted for cell in row.cells)
        return plain if has_swallowed else quoted
    is_all_quoted = all(cell.startswith('"') or cell.isdigit() for row in plain for cell in row.cells)
    # A spreadsheet quotes only the cells that hold a comma or a quote.
    enclosed = (cell[1:-1] for row in plain for cell in row.cells if cell.startswith('"'))
    was_quoted = is_all_quoted or any("," in inside or '""' in inside for inside in enclosed)
    return quoted if was_quoted and quoted_widths == plain_widths else plain


def _quoted_rows(file: DataFile, lines: Iterable[str], separator: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield _row(file, number, cells)
            number = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f'{file}:{number}: a cell opens with a quote that does not close at its end. Write a quote inside as "".'
        ) from None


def _row(file: DataFile, number: int, cells: list[str]) -> Row:
    return Row(f"{file}:{number}", [cell.strip() for cell in cells])


def _filled_width(cells: Sequence[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell), default=0)

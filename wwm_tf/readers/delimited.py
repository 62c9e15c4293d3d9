"""Splits the lines of a TSV or CSV file into cells, whether a script wrote it or a spreadsheet saved it."""

import collections
import contextlib
import copy
import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.lines import MAX_LINE_CHARACTERS

type Record = tuple[int, list[str]]  # The line on which a row starts, and its cells.

_MAX_LINES_IN_A_CELL = 1000
_BARE_QUOTE = re.compile(r'[^\t"]"[^\t"]')  # A spreadsheet would have doubled such a quote.
csv.field_size_limit(MAX_LINE_CHARACTERS)


def usual_width(lines: Sequence[str], separator: str, share: float = 0.5) -> int:
    """Returns the number of cells that more than this share of the rows have, or else 1."""
    readings = [loose_rows(lines, separator)]
    if separator == "\t":
        readings.append([line.split("\t") for line in lines])
    counts = [collections.Counter(map(len, rows)) for rows in readings]
    return max((width for count in counts for width in count if count[width] > share * count.total()), default=1)


def loose_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]


def choose_separator(sample: Sequence[str], is_header: Callable[[list[str]], bool], others: str) -> str | None:
    """Returns a tab if most rows have one, or else a header's separator, or else one of `others` that most have."""
    if usual_width(sample, "\t") > 1:
        return "\t"
    for line, separator in itertools.product(sample[:6], "\t,;|"):
        cells = loose_rows([line], separator)[0]
        if len(cells) > 1 and is_header(cells):
            return separator
    if is_header(loose_rows(sample[:1], "\t")[0]):  # The table has one column.
        return None
    return next((separator for separator in others if usual_width(sample, separator) > 1), None)


def split_csv(origin: str, lines: Iterable[str], separator: str, keeps_indents: bool) -> Iterator[Record]:
    ended = (f"{line}\n" if line.strip() else "\n" for line in lines)
    reader, number = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=not keeps_indents), 1
    try:
        for cells in reader:
            if cells == [""] or any(map(str.strip, cells)):  # In a table of one column, "" is an empty text.
                yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f'{origin}:{number}: a cell opens with a quote that does not close at its end. Write an inner quote as "".'
        ) from None


def split_tsv(lines: Iterable[str], sample: Sequence[str], may_join_lines: bool) -> Iterator[Record]:
    """Yields the rows. A quote is text, as in Google's files, unless it encloses a cell as a spreadsheet writes it."""
    is_all_quoted = all(cell[:1] == '"' or cell.isdigit() for line in sample[:3] for cell in line.split("\t") if cell)
    has_bare_quotes = any(map(_BARE_QUOTE.search, sample))
    (numbered,) = itertools.tee(enumerate(lines, 1), 1)  # A copy of this iterator can look ahead.
    for number, line in numbered:
        cells = line.split("\t")
        if line.startswith('"') or '\t"' in line:
            below = itertools.islice(copy.copy(numbered), _MAX_LINES_IN_A_CELL if may_join_lines else 0)
            texts = (f"{text}\n" for _, text in itertools.chain([(number, line)], below))
            with contextlib.suppress(csv.Error):
                quoted = next(reader := csv.reader(texts, delimiter="\t", strict=True))
                # A spreadsheet quotes only the cells that need it, unless it quotes them all.
                is_needed = re.search('[,"\t]', "".join(quoted)) and not has_bare_quotes
                hides_rows = any("\t" in cell and "\n" in cell for cell in quoted)  # The quote would swallow rows.
                if (reader.line_num > 1 or is_needed or is_all_quoted) and not hides_rows:
                    cells = quoted
                    list(itertools.islice(numbered, reader.line_num - 1))
        if line.strip():
            yield number, cells

"""Reads texts to predict as they come, from a file or a pipe of any size."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnFlags, Expected, find_columns, plain_name
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.readers.lines import plain_ending
from wwm_tf.readers.tables import Row

_SAMPLED_LINES = 50
_QUESTION_NAMES, _PASSAGE_NAMES = ("question", "query_text", "问题"), ("context", "passage", "context_text", "文章")


@dataclasses.dataclass(frozen=True)
class Query:
    line: int
    texts: tuple[str, ...]  # A text, a pair, or a question and its passage.
    id: Any = None


@dataclasses.dataclass(frozen=True)
class QueryReader:
    """Reads plain lines, JSON lines or a table. Only a file is sampled: a pipe's first line must tell which."""

    file: DataFile
    flags: ColumnFlags
    expected: Expected
    are_questions: bool = False

    def __iter__(self) -> Iterator[Query]:
        rest = self.file.each_line()
        head, wanted = [], _SAMPLED_LINES if files.is_regular(self.file.path) else 1
        for line in rest:
            head.append(line)
            if not (wanted := wanted - bool(line.strip())):
                break
        if any(map(str.strip, head)):
            lines = itertools.chain(head, rest)
            yield from self._from_json(head, lines) if is_json(head) else self._from_text(head, lines)

    def _from_text(self, head: list[str], lines: Iterable[str]) -> Iterator[Query]:
        file, filled = self.file, [line for line in head if line.strip()]
        # Where the file may be plain text, nothing above a likely header is given up as a title.
        sample = head if self._is_named_table else head[: head.index(filled[0]) + 1]
        separator, skipped = tables.separator_and_title(file, sample, self._is_header, may_be_one_column=True)
        first = next(filter(str.strip, head[skipped:]))
        has_header = self.flags.header or self._is_header(tables.loose_cells(first, separator))
        has_tabs = 2 * sum("\t" in line for line in filled) > len(filled)
        has_columns = self.expected.takes_pairs or (self.expected.labels and has_tabs)
        if not (self._is_named_table or has_header or has_columns):
            yield from (Query(number, (line,)) for number, line in enumerate(lines, 1) if line.strip())
            return

        rows = tables.each_row(file, lines, separator, skipped)
        header = next(rows).cells if has_header else None
        if not (sampled := list(itertools.islice(rows, max(len(filled) - 1, 1)))):
            raise UserError(f"{file}: has a header, but no rows. If that line is a text, pass --noheader.")
        width, names = len(header or sampled[0].cells), list(map(plain_name, header or ()))
        columns = self._columns(file.path, header, [tables.fitted(row, width, separator) for row in sampled])
        for row in (tables.fitted(row, width, separator) for row in itertools.chain(sampled, rows)):
            own_id = row.cells[names.index("id")] if "id" in names else None
            yield Query(int(row.place.rpartition(":")[2]), tuple(row.cells[column] for column in columns), own_id)

    def _from_json(self, head: list[str], lines: Iterable[str]) -> Iterator[Query]:
        keys: list[str] = []
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"{self.file}:{number}"
            if (entries := _entries(line)) is None:
                raise UserError(f"{place}: not a JSON object on one line. jq -c '.[]' makes such lines of a list.")
            keys = keys or self._keys(place, [item for item in map(_entries, head) if item is not None])
            if missing := [key for key in keys if not isinstance(entries.get(key), str)]:
                raise UserError(f'{place}: has no "{missing[0]}" text.')
            if entries.get("text_b") and len(keys) == 1 and not self.flags.given:
                raise UserError(f'{place}: has a "text_b", but the lines before it are single texts.')
            yield Query(number, tuple(entries[key] for key in keys), entries.get("id"))

    def _keys(self, place: str, sample: list[dict[str, Any]]) -> list[str]:
        """Of the texts, among those of the first object."""
        names = list(sample[0])
        cells = ([value if isinstance(value := item.get(name), str) else "" for name in names] for item in sample)
        return [names[column] for column in self._columns(place, names, [Row(place, row) for row in cells])]

    @property
    def _is_named_table(self) -> bool:
        return bool(self.flags.given or self.flags.header) or plain_ending(self.file.path) in (".csv", ".tsv")

    def _is_header(self, cells: list[str]) -> bool:
        if self.flags.header is False:
            return False
        names_columns = self.flags.is_header(cells) or bool(self.are_questions and _question_columns(cells))
        if self._is_named_table:
            return names_columns or (len(cells) == 1 and self.flags.is_role(cells[0]))
        return names_columns and (len(cells) > 1 or cells[0].lower() == "text") and " " not in "".join(cells)

    def _columns(self, origin: str, header: list[str] | None, sample: Sequence[Row]) -> list[int]:
        if self.are_questions and header and not self.flags.given:
            if not (named := _question_columns(header)):
                raise UserError(f'{origin}: a reader needs a "question" and a "context".')
            return named
        found, takes_pairs = find_columns(origin, header, sample, self.flags, self.expected), self.expected.takes_pairs
        if takes_pairs not in (None, "text_b" in found):
            wanted = "a question and a passage" if self.are_questions else "two texts" if takes_pairs else "one text"
            raise UserError(f"{origin}: the model takes {wanted} a row. Check the tabs, --header and --text_column.")
        return [found[role] for role in ("text", "text_b") if role in found]


def _entries(line: str) -> dict[str, Any] | None:
    try:
        return {plain_name(key): value for key, value in json.loads(line, strict=False).items()}
    except (AttributeError, RecursionError, ValueError):
        return None


def _question_columns(cells: Sequence[str]) -> list[int] | None:
    names = list(map(plain_name, cells))
    found = [[names.index(name) for name in known if name in names] for known in (_QUESTION_NAMES, _PASSAGE_NAMES)]
    return [places[0] for places in found] if all(found) else None

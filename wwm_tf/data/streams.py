"""Reads texts to predict as they come, from a file or a pipe of any size."""

import dataclasses
import itertools
import json
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wwm_tf import files
from wwm_tf.data import tables
from wwm_tf.data.columns import ColumnFlags, Expected, find_columns, plain_name
from wwm_tf.data.data_file import DataFile, is_json
from wwm_tf.data.lines import plain_ending
from wwm_tf.data.tables import Row
from wwm_tf.errors import UserError

_SAMPLED_LINES = 50
_ITEMS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 500_000
_PAUSE_SECONDS = 0.02
_QUESTION_NAMES, _PASSAGE_NAMES = ("question", "query_text", "问题"), ("context", "passage", "context_text", "文章")


@dataclasses.dataclass(frozen=True)
class Query:
    line: int
    texts: tuple[str, ...]  # A text, a pair, or a question and its passage.
    id: Any = None


def read_queries(file: DataFile, flags: ColumnFlags, takes_pairs: bool | None, are_questions: bool) -> Iterator[Query]:
    """Plain lines, JSON lines or a table. Only a file is sampled: a pipe's first line must tell which."""
    lines = file.each_line()
    head, wanted = [], _SAMPLED_LINES if files.is_regular(file.path) else 1
    for line in lines:
        head.append(line)
        if not (wanted := wanted - bool(line.strip())):
            break
    if not any(map(str.strip, head)):
        return
    lines, sampled = itertools.chain(head, lines), sum(bool(line.strip()) for line in head)
    if is_json(head):
        yield from _from_json(file, lines, flags, takes_pairs, are_questions)
        return

    def is_header(cells: list[str]) -> bool:
        return flags.is_header(cells) or bool(are_questions and flags.header is not False and _question_columns(cells))

    separator, skipped = tables.separator_and_title(file, head, is_header, may_be_one_column=not takes_pairs)
    has_header = flags.header or is_header(next(tables.each_row(file, head, separator, skipped), Row("", [""])).cells)
    is_table = has_header or flags.given or takes_pairs or plain_ending(file.path) in (".csv", ".tsv")
    if not (is_table or (takes_pairs is None and "\t" in "".join(head))):
        yield from (Query(number, (line,)) for number, line in enumerate(lines, 1) if line.strip())
        return

    rows = tables.each_row(file, lines, separator, skipped)
    header = next(rows).cells if has_header else None
    if not (sample := list(itertools.islice(rows, max(sampled - 1, 1)))):
        return
    width = len(header or sample[0].cells)
    sample = [tables.fitted(row, width, separator) for row in sample]
    columns = _columns(file.path, header, sample, flags, takes_pairs, are_questions)
    names = list(map(plain_name, header or ()))
    for row in itertools.chain(sample, (tables.fitted(row, width, separator) for row in rows)):
        own_id = row.cells[names.index("id")] if "id" in names else None
        yield Query(int(row.place.rpartition(":")[2]), tuple(row.cells[column] for column in columns), own_id)


def as_they_come(queries: Iterator[Query]) -> Iterator[list[Query]]:
    """In groups that are large while the input keeps up, and that never wait for a pipe that pauses."""
    waiting: queue.Queue[Query | Exception | None] = queue.Queue(64)

    def read() -> None:
        try:
            for query in queries:
                waiting.put(query)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    group: list[Query] = []
    characters = 0
    while True:
        try:
            item = waiting.get(timeout=_PAUSE_SECONDS if group else None)
        except queue.Empty:
            characters = _CHARACTERS_AT_ONCE
        else:
            if not isinstance(item, Query):
                break
            group.append(item)
            characters += sum(map(len, item.texts))
        if len(group) >= _ITEMS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield group
            group, characters = [], 0
    if group:  # Also before a bad line, so that the output is whole up to it.
        yield group
    if item:
        raise item


def _from_json(
    file: DataFile, lines: Iterable[str], flags: ColumnFlags, takes_pairs: bool | None, are_questions: bool
) -> Iterator[Query]:
    keys: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{file}:{number}"
        try:
            entries = {plain_name(key): value for key, value in json.loads(line, strict=False).items()}
        except (AttributeError, RecursionError, ValueError):
            raise UserError(f"{place}: not a JSON object on one line. The runners read other layouts.") from None
        if not keys:
            texts = {key: value for key, value in entries.items() if isinstance(value, str)}
            columns = _columns(place, [*texts], [Row(place, [*texts.values()])], flags, takes_pairs, are_questions)
            keys = [[*texts][column] for column in columns]
        if missing := [key for key in keys if not isinstance(entries.get(key), str)]:
            raise UserError(f'{place}: has no "{missing[0]}" text.')
        yield Query(number, tuple(entries[key] for key in keys), entries.get("id"))


def _columns(
    origin: str,
    header: list[str] | None,
    sample: Sequence[Row],
    flags: ColumnFlags,
    takes_pairs: bool | None,
    are_questions: bool,
) -> list[int]:
    if are_questions and header and not flags.given:
        if not (named := _question_columns(header)):
            raise UserError(f'{origin}: a reader needs a "question" and a "context".')
        return named
    found = find_columns(origin, header, sample, flags, Expected(False, takes_pairs=takes_pairs))
    if takes_pairs not in (None, "text_b" in found):
        wanted = "a question and a passage" if are_questions else "two texts" if takes_pairs else "one text"
        raise UserError(f"{origin}: the model takes {wanted} a row. Check the tabs, --header and --text_column.")
    return [found[role] for role in ("text", "text_b") if role in found]


def _question_columns(cells: Sequence[str]) -> list[int] | None:
    names = list(map(plain_name, cells))
    found = [[names.index(name) for name in known if name in names] for known in (_QUESTION_NAMES, _PASSAGE_NAMES)]
    return [places[0] for places in found] if all(found) else None

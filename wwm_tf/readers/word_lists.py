"""Reads word lists: words with or without counts, jieba's dictionaries, tables, or word2vec's text format."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterator

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers import delimited, tables
from wwm_tf.readers.columns import NUMBER, ColumnOptions, plain_name
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.text.user_dict import UserDict

MAX_WORDS = 10_000_000
MAX_VECTOR_NUMBERS = 500_000_000  # A model keeps them in one tensor, of at most 2 GB.
_GAP = re.compile(r"[ \t]+")  # Not split(): the full-width space is a word in some vector files.
_VECTOR_ROW = re.compile(rf"[^ \t]+(?:[ \t]+{NUMBER.pattern}){{2}}(?:[ \t].*)?")
_SIZES = re.compile(r"(\d+)[ \t]+(\d+)", re.ASCII)
_SPARSE_ROW = re.compile(rf"\S+[ \t]+\d+:{NUMBER.pattern}(?:[ \t].*)?")
# A word may hold spaces. A space separates cells only beside a count, or before one of jieba's parts of speech.
_SPACE_BETWEEN_CELLS = re.compile(r"[\s，]+(\d+(?:\.\d+)?)(?:[\s，]+|$)|(?<=[^!-~\s])\s+(?=[a-z]+$)|\s+(?=n[a-z]?$)")
_COUNT = re.compile(rf"{NUMBER.pattern}|\d{{1,3}}([,\s]\d{{3}})+")
_WORD_NAMES = re.compile("words?|terms?|token|词|词语|词汇|词条|单词|关键词")
_COUNT_NAMES = re.compile("counts?|freq(uency)?|weight|词频|频次|频率|次数")
_NO_ENTRY = re.compile(r'# |"?sep=[,;|]?"?$')  # A comment, or the line that tells Excel the separator.
_TOTAL = re.compile(r"(?:(?:grand )?total|合计|总计|合計|總計)[:：]?", re.IGNORECASE)
_SAMPLED_LINES = 20

type Lines = Iterator[tuple[int, str]]

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class WordList:
    words: list[str]  # Each word appears once, in the file's order.
    counts: np.ndarray | None = None  # [words]
    vectors: np.ndarray | None = None  # [words, width], or fewer rows if fewer were asked for


def filled_lines(file: DataFile) -> tuple[list[str], Lines]:
    """Returns the first lines that are not blank, and all of them with their numbers. A table's rows become lines."""
    head, lines = tables.peek(_each_filled_line(file), _SAMPLED_LINES)
    return [line.lstrip(" \t") for _, line in head], lines


def holds_vectors(sample: list[str]) -> bool:
    return 2 * sum(_VECTOR_ROW.fullmatch(line) is not None and "." in line for line in sample) >= max(len(sample), 1)


def read_word_list(file: DataFile, most_vectors: int = 0) -> WordList:
    """Reads all the words, and the vectors of the first `most_vectors` of them."""
    sample, lines = filled_lines(file)
    if any(map(_SPARSE_ROW.fullmatch, sample[:3])):
        raise UserError(f"{file}: holds sparse vectors, written as index:value. Use a file of dense vectors.")
    found = _vectors(file, lines, most_vectors) if holds_vectors(sample) else _words(file, lines)
    if not found.words:
        raise UserError(f"{file}: holds no words.")
    return found


def read_user_dict(patterns: str, as_file: Callable[[str], DataFile]) -> UserDict:
    """Reads the lists that these comma-separated paths, folders and globs name, as one."""
    paths = [path for pattern in files.split_list(patterns) for path in files.matching(pattern) or [pattern]]
    return UserDict.of((word for path in paths for word in read_word_list(as_file(path)).words), patterns)


def check_size(origin: str, lines: int, vector_numbers: int) -> None:
    if lines > MAX_WORDS:
        raise UserError(f"{origin}: has over {MAX_WORDS:,} lines. Keep the commonest words.")
    if vector_numbers > MAX_VECTOR_NUMBERS:
        raise UserError(f"{origin}: has over {MAX_VECTOR_NUMBERS:,} numbers in vectors. Keep the commonest words.")


def _each_filled_line(file: DataFile) -> Lines:
    is_binary = file.ending in tables.BINARY_ENDINGS
    first, lines = tables.peek(() if is_binary else file.each_line(), 3, lambda line: bool(line.strip()))
    if is_binary or is_json(first):
        table = tables.read_table(file, ColumnOptions(header=False), lines=lines)
        rows = ([tables.as_text(row.fields.get(name)) for name in table.names] for row in table.rows)
        header = [table.names] if table.kind == "records" else []
        lines = ("\t".join(re.sub("[\t\r\n]", " ", cell) for cell in row) for row in itertools.chain(header, rows))
    for number, line in enumerate(lines, 1):
        check_size(file.path, number, 0)
        if line.strip(",;\t \u3000"):
            yield number, line.rstrip(" \t")


def _cells(line: str) -> list[str]:
    """Splits one line. Lines are split separately, because only some of the words may have a count."""
    if entry := re.fullmatch(r"(\S*[^\s,;]) (\d+) [a-z]+", line):  # In jieba's format, a word may hold a comma.
        return [entry[1], entry[2]]
    if separator := next((mark for mark in "\t,;" if mark in line), "," if line[0] == '"' else None):
        return delimited.loose_rows([line], separator)[0] if '"' in line else [*map(str.strip, line.split(separator))]
    return [cell for cell in _SPACE_BETWEEN_CELLS.split(line.strip()) if cell]


def _words(file: DataFile, lines: Lines) -> WordList:
    """Reads words without vectors. If any word has a count, a word without one counts once."""
    head, rows = tables.peek((_cells(line) for _, line in lines if not _NO_ENTRY.match(line)), _SAMPLED_LINES)
    start, word_at, count_at = _word_columns(head)
    if start:
        _log.info("%s: left out %d line(s) at the top as a title or header.", file, start)
    counts: dict[str, float] = {}
    has_counts = False
    for cells in itertools.islice(rows, start, None):
        numbers = [cell for cell in cells[count_at:] if _COUNT.fullmatch(cell)]
        has_counts |= bool(numbers)
        if word := "".join(cells[word_at : word_at + 1]):
            counts[word] = counts.get(word, 0.0) + (float(re.sub(r"[,\s]", "", numbers[0])) if numbers else 1.0)
    # 合计 is also a word. It is a spreadsheet's total only in the last row, with the sum of the other counts.
    if has_counts and _TOTAL.fullmatch(last := next(reversed(counts), "")) and 2 * counts[last] == sum(counts.values()):
        _log.info("%s: left out the last line as a total.", file)
        del counts[last]
    return WordList(list(counts), np.array([*counts.values()], np.float32) if has_counts else None)


def _word_columns(head: list[list[str]]) -> tuple[int, int, int]:
    """Returns the number of rows above the first word, the column of words, and the first column for counts."""
    has_numbers = [any(map(_COUNT.fullmatch, cells)) for cells in head]
    for index, cells in enumerate(head[:4]):
        names = [plain_name(cell) for cell in (cells if len(cells) > 1 else cells[0].split())]
        word, count = ([*filter(known.fullmatch, names)] for known in (_WORD_NAMES, _COUNT_NAMES))
        # 词汇 is also a word. It is a header only beside another column name, and not beside a part of speech.
        is_named = word and (word[0].isascii() or count or not "".join(names).replace(word[0], "", 1).isascii())
        if is_named and not any(has_numbers[: index + 1]) and (len(names) > 1 or index == 0):
            word_at = names.index(word[0])
            return index + 1, word_at, names.index(count[0]) if count else word_at + 1
    start = has_numbers.index(True) if any(has_numbers) else 0
    # A header may also have other names. Then it is the last row without a number, above a column of counts.
    if not (0 < start <= 3 and all(has_numbers[start:]) and sum(map(bool, head[start - 1])) > 1 < len(head) - start):
        start = 0
    # A spreadsheet may leave its first columns empty.
    first = min((next((at for at, cell in enumerate(cells) if cell), 0) for cells in head[start:]), default=0)
    rows = [cells[first:] for cells in head[start:]]
    word_at = first + all(len(cells) > 1 and cells[0].isdecimal() and not cells[1].isdecimal() for cells in rows)
    return start, word_at, word_at + 1


def _vectors(file: DataFile, lines: Lines, most_vectors: int) -> WordList:
    words: dict[str, None] = {}
    vectors: list[np.ndarray] = []
    promised, width, rows = 0, 0, 0
    for number, line in lines:
        if not rows and not _VECTOR_ROW.fullmatch(line.lstrip()):  # This line holds the sizes or a title.
            if sizes := _SIZES.fullmatch(line.lstrip()):
                promised, width = int(sizes[1]), int(sizes[2])
                check_size(file.path, promised, min(promised, most_vectors) * width)
            if sizes or not width:
                continue
        word, *values = _GAP.split(line) if "\t" in line or "  " in line else line.split(" ")
        rows += 1
        if not word and (len(values) == width if width else NUMBER.fullmatch(values[0])):
            _log.info("%s:%d: this vector is for a space, so it is left out.", file, number)
            continue
        if not word:  # The line is indented.
            word, *values = values
        if len(values) != (width := width or len(values)):
            raise UserError(f"{file}:{number}: this vector has {len(values)} numbers, but the file's have {width}.")
        if word not in words and len(vectors) < most_vectors:
            try:
                vectors.append(np.asarray_chkfinite(values, np.float32))
            except ValueError:
                raise UserError(f"{file}:{number}: the vector of {word} has a value that is not a number.") from None
            check_size(file.path, 0, len(vectors) * width)
        words[word] = None
    if rows < promised:
        raise UserError(f"{file}: promises {promised:,} vectors, but has {rows:,}. If you cut it, delete line 1.")
    return WordList(list(words), vectors=np.array(vectors) if vectors else None)

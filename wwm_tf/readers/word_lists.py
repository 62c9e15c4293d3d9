"""Reads word lists: a word a line, perhaps with its count, or word2vec's text format."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile

MAX_WORDS = 10_000_000
MAX_VECTOR_NUMBERS = 500_000_000  # A model keeps them in one tensor, of at most 2 GB.
_GAP = re.compile(r"[ \t]+")  # Not split(): the full-width space is a word in some vector files.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_VECTOR_ROW = re.compile(rf"[^ \t]+(?:[ \t]+{_NUMBER}){{2}}(?:[ \t].*)?")
_SIZES = re.compile(r"(\d+)[ \t]+(\d+)", re.ASCII)
# A word, then maybe a count, then anything after a separator. Only a count tells that a space is a separator.
_COUNTED = re.compile(r'"?([^\t]+?)"?\s*[\s,;，]\s*"?(\d+(?:\.\d+)?)"?(?:[\s,;，].*)?')
_FIRST_CELL = re.compile(r'"([^"]+)"|[^\t,;]*')
_TITLES = frozenset({"word", "words", "term", "token", "词", "词语", "词汇", "词条"})
_SAMPLED_LINES = 20

Lines = Iterator[tuple[int, str]]


@dataclasses.dataclass(frozen=True)
class WordList:
    words: list[str]  # Each once, in the file's order.
    counts: np.ndarray | None = None  # [words]
    vectors: np.ndarray | None = None  # [words, width], or fewer rows if fewer were asked for


def filled_lines(file: DataFile) -> tuple[list[str], Lines]:
    """A sample of the first lines that are not blank, and all of them with their numbers."""
    stripped = ((number, line.strip(" \t")) for number, line in enumerate(file.each_line(), 1))
    lines = ((number, line) for number, line in stripped if line.strip(",;\t \u3000"))
    head = list(itertools.islice(lines, _SAMPLED_LINES))
    return [line for _, line in head], _limited(file, itertools.chain(head, lines))


def holds_vectors(sample: list[str]) -> bool:
    return 2 * sum(_VECTOR_ROW.fullmatch(line) is not None and "." in line for line in sample) >= max(len(sample), 1)


def read_word_list(file: DataFile, most_vectors: int = 0) -> WordList:
    """Only the first `most_vectors` words have their vectors read."""
    sample, lines = filled_lines(file)
    has_counts = 2 * sum(_COUNTED.fullmatch(line) is not None for line in sample) >= len(sample)
    if holds_vectors(sample):
        found = _vectors(file, lines, most_vectors)
    else:
        found = _counts(lines) if has_counts else _words(lines)
    if not found.words:
        raise UserError(f"{file}: holds no words.")
    return found


def check_size(origin: str, lines: int, vector_numbers: int) -> None:
    if lines > MAX_WORDS:
        raise UserError(f"{origin}: has over {MAX_WORDS:,} lines. Keep the commonest words.")
    if vector_numbers > MAX_VECTOR_NUMBERS:
        raise UserError(f"{origin}: has over {MAX_VECTOR_NUMBERS:,} numbers in vectors. Keep the commonest words.")


def _limited(file: DataFile, lines: Lines) -> Lines:
    yield from itertools.islice(lines, MAX_WORDS)
    if next(lines, None):
        check_size(str(file), MAX_WORDS + 1, 0)


def _first_cell(line: str) -> str:
    cell = _FIRST_CELL.match(line)
    return (cell[1] or cell[0]).strip() if cell else ""


def _words(lines: Lines) -> WordList:
    words = [word for _, line in lines if not line.startswith("# ") and (word := _first_cell(line))]
    titles = max((index + 1 for index, word in enumerate(words[:2]) if word.lower() in _TITLES), default=0)
    return WordList(list(dict.fromkeys(words[titles:])))


def _counts(lines: Lines) -> WordList:
    """What stands above the first count is a title. Below it, a word without one counts once."""
    counts: dict[str, float] = {}
    for _, line in lines:
        counted = _COUNTED.fullmatch(line)
        word, count = (counted[1].strip(), float(counted[2])) if counted else (_first_cell(line), 1.0)
        if word and (counted or counts):
            counts[word] = counts.get(word, 0.0) + count
    return WordList(list(counts), counts=np.array([*counts.values()], np.float32))


def _vectors(file: DataFile, lines: Lines, most_vectors: int) -> WordList:
    words: dict[str, None] = {}
    vectors: list[np.ndarray] = []
    promised, width, rows = 0, 0, 0
    for number, line in lines:
        if not rows and not _VECTOR_ROW.fullmatch(line):  # The sizes, or a title.
            if sizes := _SIZES.fullmatch(line):
                promised, width = int(sizes[1]), int(sizes[2])
                check_size(str(file), promised, min(promised, most_vectors) * width)
                continue
            if not width:
                continue
        word, *values = _GAP.split(line) if "\t" in line or "  " in line else line.split(" ")
        if len(values) != (width := width or len(values)):
            raise UserError(f"{file}:{number}: this vector has {len(values)} numbers, but the file's have {width}.")
        if word not in words and len(vectors) < most_vectors:
            vectors.append(_numbers(f"{file}:{number}", word, values))
            check_size(file.path, 0, len(vectors) * width)
        words[word] = None
        rows += 1
    if rows < promised:
        raise UserError(
            f"{file}: promises {promised:,} vectors, but has {rows:,}. If you cut it, delete its first line."
        )
    return WordList(list(words), vectors=np.array(vectors) if vectors else None)


def _numbers(place: str, word: str, values: list[str]) -> np.ndarray:
    try:
        vector = np.array(values, np.float32)
    except ValueError:
        vector = np.array([np.nan])
    if not np.isfinite(vector).all():
        raise UserError(f"{place}: the vector of {word} holds something that is not a number.")
    return vector

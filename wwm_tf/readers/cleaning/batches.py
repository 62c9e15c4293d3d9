"""Gathers a corpus's lines into batches, and does all the cleaning that needs only one batch. Workers run that part."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import xxhash

from wwm_tf.readers.cleaning.markup import may_have_markup, without_markup

BATCH_CHARACTERS = 200_000  # A batch ends with the first document past this size.
PART_CHARACTERS = 2_000_000  # A longer document is cleaned in parts, each of which counts as a document.
_SENTENCE_ENDS = np.array([*map(ord, "。！？；：…～”」.!?;:~")], np.uint32)


class RawBatch(NamedTuple):
    text: str  # A blank line separates its documents.
    is_markdown: bool  # The files' names say so.
    ends_document: bool


@dataclasses.dataclass
class Removed:
    """What one step of cleaning removed."""

    count: int = 0
    characters: int = 0
    example: str = ""

    def add(self, other: Self) -> None:
        self.count += other.count
        self.characters += other.characters
        self.example = self.example or other.example


@dataclasses.dataclass(frozen=True)
class Lines:
    """Describes the lines of a batch that are not blank. Each array is [lines]."""

    hashes: np.ndarray
    sizes: np.ndarray
    are_sentences: np.ndarray
    documents: np.ndarray  # They are numbered within the batch.

    def where(self, is_kept: np.ndarray) -> "Lines":
        return Lines(*(column[is_kept] for column in vars(self).values()))

    @property
    def starts(self) -> np.ndarray:
        """The index of each document's first line."""
        return np.flatnonzero(np.diff(self.documents, prepend=-1))

    def spread(self, by_document: np.ndarray) -> np.ndarray:
        """Gives each line the value of its document."""
        return np.repeat(by_document, np.diff(self.starts, append=len(self.hashes)))

    def positions(self) -> np.ndarray:
        """Returns the index of each line in its document."""
        return np.arange(len(self.hashes)) - self.spread(self.starts)

    def document_hashes(self) -> np.ndarray:
        weights = 2 * self.positions().astype(np.uint64) + np.uint64(1)  # They make the order of the lines count.
        return np.add.reduceat(self.hashes * weights, self.starts)


class Batch(NamedTuple):
    encoded: bytes
    ends_document: bool

    def lines(self) -> list[str]:
        return self.encoded.decode(errors="surrogatepass").split("\n")


def gather(files: Iterable[tuple[bool, Iterable[str]]]) -> Iterator[RawBatch]:
    """Takes whether each file is Markdown, and its lines. Each document must be followed by an empty line."""
    for is_markdown, similar_files in itertools.groupby(files, lambda file: file[0]):
        lines: list[str] = []
        size = in_document = 0
        for line in itertools.chain.from_iterable(file_lines for _, file_lines in similar_files):
            if line:
                if in_document >= PART_CHARACTERS:
                    yield RawBatch("\n".join(lines), is_markdown, False)
                    lines, size, in_document = [], 0, 0
                lines.append(line)
                in_document += len(line) + 1
            elif in_document:
                size, in_document = size + in_document, 0
                if size < BATCH_CHARACTERS:
                    lines.append("")
                else:
                    yield RawBatch("\n".join(lines), is_markdown, True)
                    lines, size = [], 0
        if lines:
            yield RawBatch("\n".join(lines[:-1]), is_markdown, True)


def prepare(removes_markup: bool, raw: RawBatch) -> tuple[Batch, Lines, Removed]:
    text, markup = raw.text, Removed()
    if removes_markup and (raw.is_markdown or may_have_markup(text)):
        documents = text.split("\n\n")
        for index, document in enumerate(documents):
            if (cleaned := without_markup(document, raw.is_markdown)) != document:
                markup.add(Removed(1, _size(document) - _size(cleaned), markup.example or _change(document, cleaned)))
                documents[index] = cleaned
        text = "\n\n".join(documents)
    encoded = text.encode(errors="surrogatepass")
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, encoded.split(b"\n")), np.uint64)
    characters = np.frombuffer(f"{text}\n".encode("utf-32-le", "surrogatepass"), np.uint32)
    ends = np.flatnonzero(characters == ord("\n"))
    sizes = np.diff(ends, prepend=-1).astype(np.int32) - 1
    lines = Lines(hashes, sizes, np.isin(characters[ends - 1], _SENTENCE_ENDS), np.cumsum(sizes == 0, dtype=np.int32))
    return Batch(encoded, raw.ends_document), lines.where(sizes > 0), markup


def _size(document: str) -> int:
    return len(document) - document.count("\n")


def _change(document: str, cleaned: str) -> str:
    """Returns the first line that was changed, from shortly before the change."""
    kept = cleaned.split("\n")
    pairs = itertools.zip_longest(document.split("\n"), kept, fillvalue="")
    old, new = next((old, new) for old, new in pairs if old != new)
    same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    return old[max(same - 10, 0) :][:100]

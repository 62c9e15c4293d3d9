"""Reads the text of a file, which may be compressed or in an archive, in chunks or in lines."""

import codecs
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.readers.archives import open_content

MAX_LINE_CHARACTERS = 50_000_000
CHUNK_CHARACTERS = 1 << 14

# The decoder only marks a bad byte, so that its line can be reported.
_UNDECODABLE = "\udcff"
codecs.register_error("wwm_tf.mark", lambda error: (_UNDECODABLE, error.end))


def is_pipe(path: str) -> bool:
    """Tells whether the file can be read only once."""
    return not files.is_remote(path) and os.path.exists(path) and not os.path.isfile(path)


def read_lines(path: str, encoding: str = "utf-8", encoding_flag: str = "input_encoding") -> Iterator[str]:
    """Yields each line, without its line end or any BOM."""
    return split_lines(path, read_chunks(path, encoding, encoding_flag=encoding_flag))


def read_chunks(
    path: str,
    encoding: str = "utf-8",
    on_progress: Callable[[int], object] = lambda position: None,
    encoding_flag: str = "input_encoding",
) -> Iterator[str]:
    """Yields the text in pieces, with "\\n" for every line end. `on_progress` is told the stored bytes read so far."""
    advice = f'Pass --{encoding_flag}=gb18030 for GBK, big5 for Big5, or utf-16 for Excel\'s "Unicode text".'
    cause = "not UTF-8, or cut short" if codecs.lookup(encoding).name.startswith("utf-8") else f"not {encoding} text"
    with open_content(path) as (content, stored):
        stream, number = io.TextIOWrapper(content, encoding, errors="wwm_tf.mark"), 1
        # A pipe's writer may wait for the answer to one line before it sends the next.
        read = stream.readline if path == files.STANDARD_INPUT or is_pipe(path) else stream.read
        try:
            while chunk := read(CHUNK_CHARACTERS):
                if (bad := chunk.find(_UNDECODABLE)) >= 0:
                    raise UserError(f"{path}:{number + chunk.count('\n', 0, bad)}: {cause}. {advice}")
                if number == 1 and chunk.partition("\n")[0].count("\0") > 4:
                    raise UserError(f"{path}: not {encoding} text. Unpack it if it is an archive. {advice}")
                if stored.seekable():
                    on_progress(stored.tell())
                number += chunk.count("\n")
                yield chunk
        except UnicodeError:  # The file was opened as UTF-16, but has no BOM.
            raise UserError(f"{path}:1: {cause}. {advice}") from None


def split_lines(path: str, chunks: Iterable[str]) -> Iterator[str]:
    """Yields the lines of a file's chunks. No Python code runs for a single line, because a corpus has so many."""

    def line_lists() -> Iterator[list[str]]:
        begun: list[str] = []  # These are the pieces of a line that has not ended yet.
        number, size = 1, 0
        for chunk in chunks:
            *lines, rest = chunk.split("\n")
            if lines:
                lines[0] = "".join([*begun, lines[0]]).lstrip("\ufeff")
                begun, size = [], 0
            if (size := size + len(rest)) > MAX_LINE_CHARACTERS or (lines and len(lines[0]) > MAX_LINE_CHARACTERS):
                number += len(lines) * (size > MAX_LINE_CHARACTERS)
                raise UserError(f"{path}:{number}: over {MAX_LINE_CHARACTERS:,} characters. Split the line.")
            begun.append(rest)
            number += len(lines)
            # Files that were concatenated have a BOM at the start of each part.
            yield [line.lstrip("\ufeff") for line in lines] if "\n\ufeff" in chunk else lines
        if size:
            yield ["".join(begun).lstrip("\ufeff")]

    return itertools.chain.from_iterable(line_lists())

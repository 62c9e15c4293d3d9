"""Reads the lines of a text file, compressed or not."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files

MAX_LINE_CHARACTERS = 50_000_000
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

# A decoder works a buffer ahead of the line being read, so it marks a bad byte and the loop reports its line.
_UNDECODABLE = "\udcff"
codecs.register_error("wwm_tf.mark", lambda error: (_UNDECODABLE, error.end))


def plain_ending(path: str) -> str:
    """The file's ending in lower case, under any compression: .jsonl for a.JSONL.gz."""
    stem, ending = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if ending in _UNPACKERS else ending


def read_lines(
    path: str,
    encoding: str = "utf-8",
    on_progress: Callable[[int], object] = lambda position: None,
    encoding_flag: str = "input_encoding",
) -> Iterator[str]:
    """Each line, without its line end or any BOM. `on_progress` hears how many stored bytes have been read."""
    unpack = _UNPACKERS.get(os.path.splitext(path)[1].lower(), contextlib.nullcontext)
    with files.open_binary(path) as stored, unpack(stored) as content:
        stream = io.TextIOWrapper(content, encoding, errors="wwm_tf.mark")
        try:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if number == 1 and line.count("\0") > 4:
                    raise UserError(
                        f"{path}: not {encoding} text. Unpack an archive, keep other kinds of file out, "
                        f"and for UTF-16 pass --{encoding_flag}=utf-16."
                    )
                if _UNDECODABLE in line:
                    raise _wrong_encoding(f"{path}:{number}", encoding, encoding_flag)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(f"{path}:{number}: over {MAX_LINE_CHARACTERS:,} characters. Split the line.")
                if number % 256 == 0 and stored.seekable():
                    on_progress(stored.tell())
                yield line.removeprefix("\ufeff").removesuffix("\n")
        except UnicodeError:  # UTF-16 without its BOM.
            raise _wrong_encoding(f"{path}:1", encoding, encoding_flag) from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None


def _wrong_encoding(place: str, encoding: str, flag: str) -> UserError:
    if codecs.lookup(encoding).name.startswith("utf-8"):
        return UserError(
            f"{place}: not UTF-8, or cut short. If Chinese Windows saved this file, pass "
            f"--{flag}=gb18030 (or utf-16, if it was saved as Unicode)."
        )
    return UserError(f"{place}: not {encoding} text. Check --{flag}.")

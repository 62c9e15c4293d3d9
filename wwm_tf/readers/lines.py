"""Opens a file that may be compressed or in a zip, and reads its lines. `data.zip/dev.tsv` names a file in a zip."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.io import files

MAX_LINE_CHARACTERS = 50_000_000
SPREADSHEETS = "xlsx|xls|ods"
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)

# The decoder runs ahead of the current line. It only marks a bad byte, so that the right line can be reported.
_UNDECODABLE = "\udcff"
codecs.register_error("wwm_tf.mark", lambda error: (_UNDECODABLE, error.end))


def split_container(path: str, endings: str = "zip") -> tuple[str, str]:
    """Splits data.zip/dev.tsv into the stored file and the name inside it. Any other path has no inner name."""
    found = re.fullmatch(rf"(.*?\.(?:{endings}))/(.+)", path, re.IGNORECASE)
    return (found[1], found[2]) if found and not files.is_folder(found[1]) else (path, "")


def is_pipe(path: str) -> bool:
    """Tells whether the file can be read only once."""
    return not files.is_remote(path) and os.path.exists(path) and not os.path.isfile(path)


def members(path: str) -> list[str]:
    """Returns the paths of the files in a zip or in one of its folders. For any other file, it returns that path."""
    stored, inner = split_container(path)
    if not stored.lower().endswith(".zip") or files.is_folder(stored):
        return [path]
    archive = _zip(stored)
    if inner in archive.NameToInfo and not inner.endswith("/"):
        return [path]
    names = [name for name in archive.namelist() if name.startswith(inner and f"{inner.rstrip('/')}/")]
    if not (names := [name for name in names if not re.search(r"(^|/)(\.[^/]|__MACOSX)|/$", name)]):
        raise UserError(f"{path}: no such file." if inner else f"{path}: holds no files.")
    return [f"{stored}/{name}" for name in sorted(names)]


def plain_ending(path: str) -> str:
    """Returns the file's extension in lower case, ignoring any compression: .jsonl for a.JSONL.gz."""
    stem, ending = os.path.splitext(members(split_container(path, SPREADSHEETS)[0])[0].lower())
    return os.path.splitext(stem)[1] if ending in _UNPACKERS else ending


@contextlib.contextmanager
def open_content(path: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Opens a file as two streams: its unpacked content, and its stored bytes, whose position shows progress."""
    member, *others = members(path)
    if others:
        raise UserError(f"{path}: holds several files. Name one: {some_of([member, *others])}.")
    stored_path, inner = split_container(member)
    with contextlib.ExitStack() as stack:
        try:
            stored = stack.enter_context(_zip(stored_path).open(inner) if inner else files.open_binary(path))
            unpack = _UNPACKERS.get(os.path.splitext(member)[1].lower(), contextlib.nullcontext)
            yield stack.enter_context(unpack(stored)), stored
        except _DAMAGE as error:
            raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None


def _zip(path: str) -> zipfile.ZipFile:
    if not files.exists(path):
        raise UserError(f"{path}: no such file.")
    return _open_zip(path, None if files.is_remote(path) else (os.stat(path).st_ino, os.stat(path).st_mtime_ns))


@functools.lru_cache(1)  # A corpus may be a zip of a million files, whose index must be read only once.
def _open_zip(path: str, version: object) -> zipfile.ZipFile:
    try:
        with files.local_copy(path) as local:
            archive = zipfile.ZipFile(local)
    except zipfile.BadZipFile:
        raise UserError(f"{path}: cut short, damaged, or not a zip file.") from None
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise UserError(f"{path}: is protected by a password. Unpack it first.")
    return archive


def read_lines(
    path: str,
    encoding: str = "utf-8",
    on_progress: Callable[[int], object] = lambda position: None,
    encoding_flag: str = "input_encoding",
) -> Iterator[str]:
    """Yields each line, without its line end or any BOM. `on_progress` is told how many stored bytes were read."""
    advice = f'Pass --{encoding_flag}=gb18030 for GBK, big5 for Big5, or utf-16 for Excel\'s "Unicode text".'
    cause = "not UTF-8, or cut short" if codecs.lookup(encoding).name.startswith("utf-8") else f"not {encoding} text"
    with open_content(path) as (content, stored):
        stream = io.TextIOWrapper(content, encoding, errors="wwm_tf.mark")
        try:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if _UNDECODABLE in line:
                    raise UserError(f"{path}:{number}: {cause}. {advice}")
                if number == 1 and line.count("\0") > 4:
                    raise UserError(f"{path}: not {encoding} text. Unpack it if it is an archive. {advice}")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(f"{path}:{number}: over {MAX_LINE_CHARACTERS:,} characters. Split the line.")
                if number % 256 == 0 and stored.seekable():
                    on_progress(stored.tell())
                yield line.removeprefix("\ufeff").removesuffix("\n")
        except UnicodeError:  # The file was opened as UTF-16, but has no BOM.
            raise UserError(f"{path}:1: {cause}. {advice}") from None

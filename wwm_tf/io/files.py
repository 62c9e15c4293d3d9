"""Reads and lists files, at local paths and at URLs such as gs://bucket/name.

URLs go through tf.io.gfile. Local paths do not, because importing TensorFlow takes longer than turning a
small corpus into records. Paths are always strings, because pathlib would merge the two slashes of a URL.
"""

import concurrent.futures
import contextlib
import glob
import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from wwm_tf import startup
from wwm_tf.errors import UserError

STANDARD_INPUT = "/dev/stdin"
MAX_SMALL_FILE_BYTES = 64 << 20  # Configs, vocabularies and metadata files are read whole.
_REQUESTS_AT_ONCE = 16
_REMOTE_BUFFER_BYTES = 1 << 16  # Python 3.14 would read twice as much for a fingerprint of records.


def is_remote(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9]*://", path) is not None


def gfile() -> Any:
    return startup.import_tensorflow().io.gfile


def for_each[Result](function: Callable[[str], Result], paths: Sequence[str]) -> list[Result]:
    """Returns the function's result for each path. Requests for URLs are slow, so several are made at once."""
    if not any(map(is_remote, paths)):
        return list(map(function, paths))
    gfile()  # TensorFlow must not be imported by several threads at once.
    with concurrent.futures.ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, paths))


class _RemoteReader(io.RawIOBase):
    """Gives a GFile the interface that the standard library's decoders and unpackers expect."""

    def __init__(self, path: str) -> None:
        self._file = gfile().GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def exists(path: str) -> bool:
    return gfile().exists(path) if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return gfile().isdir(path) if is_remote(path) else os.path.isdir(path)


def is_regular(path: str) -> bool:
    """Tells whether the path exists, and is not a folder, a device or a pipe."""
    return exists(path) and not is_folder(path) if is_remote(path) else os.path.isfile(path)


def size(path: str) -> int:
    return gfile().stat(path).length if is_remote(path) else os.path.getsize(path)


def canonical(path: str) -> str:
    """Returns a spelling that is the same for all paths to one file."""
    return path.rstrip("/") if is_remote(path) else os.path.realpath(path)


def absolute(path: str) -> str:
    return path if is_remote(path) else os.path.abspath(path)


def names_in(folder: str) -> list[str]:
    """Returns the sorted names in a folder, or an empty list if it does not exist."""
    if not is_folder(folder or "."):
        return []
    names = gfile().listdir(folder) if is_remote(folder) else os.listdir(folder or ".")
    return sorted(name.strip("/") for name in names)


def make_folder(path: str) -> None:
    if is_remote(path):
        gfile().makedirs(path)
    else:
        os.makedirs(path or ".", exist_ok=True)


def remove(path: str) -> None:
    (gfile().remove if is_remote(path) else os.remove)(path)


def open_binary(path: str) -> IO[bytes]:
    if path == STANDARD_INPUT:  # It may be a socket, which cannot be opened by its name.
        return open(0, "rb", closefd=False)
    if not exists(path):
        raise UserError(f"{path}: no such file.")
    return io.BufferedReader(_RemoteReader(path), _REMOTE_BUFFER_BYTES) if is_remote(path) else open(path, "rb")


def matching(pattern: str, ignored_ending: str | None = None) -> list[str]:
    """Returns the files that a path, folder or glob names, sorted. Hidden files in a folder are skipped."""
    seen = set()

    def walk(paths: list[str]) -> Iterator[str]:
        paths = [path for path in paths if not (ignored_ending and path.lower().endswith(ignored_ending))]
        for path, is_a_folder in zip(paths, for_each(is_folder, paths), strict=True):
            if canonical(path) in seen:  # It matched twice, or a link leads in a circle.
                continue
            seen.add(canonical(path))
            if is_a_folder:
                yield from walk([os.path.join(path, name) for name in names_in(path) if name[0] != "."])
            else:
                yield path

    if exists(pattern):
        return list(walk([pattern]))
    return list(walk(sorted(gfile().glob(pattern) if is_remote(pattern) else glob.glob(pattern, recursive=True))))


def split_list(paths: str) -> list[str]:
    """Splits a comma-separated list of paths, unless the commas are part of one name."""
    if not is_remote(paths) and os.path.lexists(paths):
        return [paths]
    return [path.strip() for path in paths.split(",") if path.strip()]


def read_text(path: str) -> str:
    """Reads a small UTF-8 file, with any BOM removed and every kind of line end turned into a newline."""
    with open_binary(path) as stream:
        content = stream.read(MAX_SMALL_FILE_BYTES + 1)
    if len(content) > MAX_SMALL_FILE_BYTES:
        raise UserError(f"{path}: over the {MAX_SMALL_FILE_BYTES >> 20} MB limit. Is it the right file?")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Check the path, or save the file as UTF-8.") from None


def read_json(path: str) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: not valid JSON ({error.msg}).") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected a JSON object, found a {type(content).__name__}.")
    return content


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """Yields a local path with this file's content, for libraries that open files themselves."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(copy := os.path.join(folder, os.path.basename(path)), "wb") as stream:
            # gfile.copy would make a request for each 128 KB.
            stream.write(startup.import_tensorflow().io.read_file(path).numpy())
        yield copy


def digest(path: str) -> str:
    with open_binary(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]  # type: ignore[call-overload]

"""File access for local paths and for URLs such as gs://bucket/name.

URLs go through tf.io.gfile. Local paths do not, because importing TensorFlow takes longer than turning a
small corpus into records. Paths are strings throughout: pathlib would fold the two slashes of a URL.
"""

import contextlib
import fcntl
import glob
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from wwm_tf.errors import UserError

MAX_SMALL_FILE_BYTES = 64 << 20  # Configs, vocabularies and side files are read whole.
_STAGING_PREFIX = ".wwm_tf-"


def is_remote(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9]*://", path) is not None


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile


class _RemoteReader(io.RawIOBase):
    """Gives a GFile the interface that the standard library's decoders and unpackers expect."""

    def __init__(self, path: str) -> None:
        self._file = _gfile().GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def exists(path: str) -> bool:
    return _gfile().exists(path) if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return _gfile().isdir(path) if is_remote(path) else os.path.isdir(path)


def size(path: str) -> int:
    return _gfile().stat(path).length if is_remote(path) else os.path.getsize(path)


def canonical(path: str) -> str:
    """The one spelling of a path, for telling whether two name the same file."""
    return path.rstrip("/") if is_remote(path) else os.path.realpath(path)


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder; none if it does not exist."""
    if not is_folder(folder or "."):
        return []
    names = _gfile().listdir(folder) if is_remote(folder) else os.listdir(folder or ".")
    return sorted(name.strip("/") for name in names)


def make_folder(path: str) -> None:
    if is_remote(path):
        _gfile().makedirs(path)
    else:
        os.makedirs(path or ".", exist_ok=True)


def remove(path: str) -> None:
    (_gfile().remove if is_remote(path) else os.remove)(path)


def open_binary(path: str) -> IO[bytes]:
    if not exists(path):
        raise UserError(f"{path}: no such file.")
    return io.BufferedReader(_RemoteReader(path), 1 << 20) if is_remote(path) else open(path, "rb")


def matching(pattern: str) -> list[str]:
    """The files that a path, folder or glob names, sorted. Folders are walked; hidden entries are not."""
    if not is_remote(pattern):
        pattern = os.path.expanduser(pattern)
    if exists(pattern):
        matches = [pattern]
    else:
        matches = _gfile().glob(pattern) if is_remote(pattern) else glob.glob(pattern, recursive=True)
    found, seen = [], set()
    pending = sorted(matches, reverse=True)
    while pending:
        path = pending.pop()
        if canonical(path) in seen:  # A second match, or a link that leads in a circle.
            continue
        seen.add(canonical(path))
        if is_folder(path):
            pending += [os.path.join(path, name) for name in reversed(names_in(path)) if name[0] != "."]
        else:
            found.append(path)
    return found


def split_list(paths: str) -> list[str]:
    """Splits a comma-separated list of paths, unless the commas are part of one name."""
    if not is_remote(paths) and os.path.lexists(paths):
        return [paths]
    return [path.strip() for path in paths.split(",") if path.strip()]


def read_text(path: str) -> str:
    """A small UTF-8 file, with any BOM removed and every kind of line end turned into a newline."""
    with io.TextIOWrapper(open_binary(path), encoding="utf-8-sig") as stream:
        if size(path) > MAX_SMALL_FILE_BYTES:
            raise UserError(f"{path}: over the {MAX_SMALL_FILE_BYTES >> 20} MB limit. Is it the right file?")
        try:
            return stream.read()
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


def write(path: str, content: str | bytes) -> None:
    """Replaces a small file in one step, so that a crash leaves either the old one or the new one."""
    with staging_folder(path) as staging:
        staged = os.path.join(staging, "file")
        with open(staged, "wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
        publish(staged, path)


def write_json(path: str, content: dict[str, Any]) -> None:
    write(path, json.dumps(content, indent=2, sort_keys=True) + "\n")


@contextlib.contextmanager
def staging_folder(destination: str) -> Iterator[str]:
    """A hidden local folder, on the destination's own disk if it has one, that is removed on any exit.

    Its name follows from the destination's, so what a killed process left is cleared by the next one. A lock
    that dies with its process keeps a living one from being disturbed.
    """
    try:
        if is_remote(destination):
            folder = tempfile.mkdtemp(prefix=_STAGING_PREFIX)
        else:
            parent, name = os.path.split(os.path.abspath(destination))
            folder = os.path.join(parent, _STAGING_PREFIX + name)
            os.makedirs(folder, exist_ok=True)
        with contextlib.ExitStack() as cleanup:
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            cleanup.callback(os.close, descriptor)
            _lock(descriptor, destination)
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            for leftover in os.scandir(folder):
                (shutil.rmtree if leftover.is_dir(follow_symlinks=False) else os.remove)(leftover)
            yield folder
    except OSError as error:
        if not error.filename or _STAGING_PREFIX in str(error.filename):  # Name a path that the user knows.
            error.filename = destination
        raise


def _lock(descriptor: int, destination: str) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"{destination}: another process is writing it.") from None
    except OSError:  # Some network disks have no locks.
        pass


def publish(staged: str, path: str) -> None:
    """Moves a finished file from a staging folder to its name."""
    if is_remote(path):
        _gfile().copy(staged, path, overwrite=True)
    else:
        make_folder(os.path.dirname(path))
        shutil.move(staged, path)


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """A local path with this file's content, for libraries that open files themselves."""
    if not is_remote(path):
        yield path
        return
    with staging_folder(path) as staging:
        copy = os.path.join(staging, os.path.basename(path))
        _gfile().copy(path, copy)
        yield copy

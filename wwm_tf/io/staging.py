"""Writes files atomically, so that a crash, a full disk or a second process never leaves a half-written one."""

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from wwm_tf.errors import UserError
from wwm_tf.io import files

_PREFIX = ".wwm_tf-"


def write(path: str, content: str | bytes) -> None:
    """Replaces a small file in one step."""
    with new_file(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def new_file(path: str) -> Iterator[IO[bytes]]:
    """Opens a file that gets its name only when it is complete."""
    with folder_for(path) as folder:
        with open(staged := os.path.join(folder, "file"), "wb") as stream:
            yield stream
        publish(staged, path)


def checked_output(path: str) -> str:
    """Returns the file that an --output_file names. A link, such as /dev/stdout, is followed and not replaced."""
    if files.exists(path) and not files.is_regular(path):
        raise UserError(f"--output_file={path}: is a folder, a pipe or a device. Name another file.")
    return files.canonical(path) if os.path.islink(path) else path


def write_json(path: str, content: dict[str, Any]) -> None:
    write(path, json.dumps(content, indent=2, sort_keys=True) + "\n")


@contextlib.contextmanager
def folder_for(destination: str) -> Iterator[str]:
    """Yields a hidden local folder, on the destination's own disk if possible, and removes it on any exit.

    Its name follows from the destination's, so what a killed process left is cleared by the next one.
    """
    try:
        if files.is_remote(destination):
            folder = tempfile.mkdtemp(prefix=_PREFIX)
        else:
            parent, name = os.path.split(os.path.abspath(destination))
            folder = os.path.join(parent, _PREFIX + name)
            os.makedirs(folder, exist_ok=True)
            if os.path.islink(folder):
                raise UserError(f"{folder}: is a link, but this name is needed for temporary files. Remove it.")
        with locked(folder, destination):
            try:
                for leftover in os.scandir(folder):
                    (shutil.rmtree if leftover.is_dir(follow_symlinks=False) else os.remove)(leftover)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        if not error.filename or _PREFIX in str(error.filename):  # Name a path that the user knows.
            error.filename = destination
        raise


def publish(staged: str, path: str) -> None:
    """Moves a finished file from a staging folder to its name."""
    if files.is_remote(path):  # Not every file system replaces a file whole when it is copied over.
        folder, name = os.path.split(path)
        files.make_folder(folder)
        files.gfile().copy(staged, hidden := os.path.join(folder, _PREFIX + name), overwrite=True)
        files.gfile().rename(hidden, path, overwrite=True)
    else:
        shutil.move(staged, path)


@contextlib.contextmanager
def locked(folder: str, name: str) -> Iterator[None]:
    """Keeps other writers out of a local folder, with a lock that is released when its process ends."""
    with contextlib.ExitStack() as cleanup:
        if not files.is_remote(folder):
            descriptor = os.open(folder, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"{name}: another process is writing it.") from None
            except OSError:  # Some network disks have no locks.
                pass
        yield

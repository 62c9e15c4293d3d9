"""Opens files that are compressed, or in a zip or tar. `data.zip/dev.tsv` names a file in an archive.

Nothing is extracted to disk, so a member's name is never used as a path.
"""

import bz2
import contextlib
import dataclasses
import functools
import gzip
import lzma
import os
import re
import sys
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, Self

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.io import files

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SPREADSHEETS = "xlsx|xls|ods"
MAX_MEMBERS = 1_000_000  # An archive's index is held in memory.

_open_zstd = functools.partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31})  # For --long.
_UNPACKERS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_UNPACKERS |= {"zst": _open_zstd, "zstd": _open_zstd}
_SHORT_TAR_ENDINGS = {"tgz": "gz", "tbz": "bz2", "tbz2": "bz2", "txz": "xz", "tzst": "zst"}
COMPRESSION = rf"\.(?:{'|'.join(_UNPACKERS)})"
_ARCHIVES = "|".join(["zip", f"tar(?:{COMPRESSION})?", *_SHORT_TAR_ENDINGS])
_HIDDEN = re.compile(r"(^|/)(\.(?!\.?/)|__MACOSX)")
_DAMAGE = (EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_DAMAGE_OF_ARCHIVES = (zipfile.BadZipFile, tarfile.TarError)


@dataclasses.dataclass(frozen=True)
class _Archive:
    entries: Mapping[str, Any]  # It has each file by name, in the order in which they are best read.
    open: Callable[[Any], Any]


def split_container(path: str, endings: str = _ARCHIVES) -> tuple[str, str]:
    """Splits data.zip/dev.tsv into the stored file and the name inside it. Any other path has no inner name."""
    found = re.fullmatch(rf"(.*?\.(?:{endings}))/(.+)", path, re.IGNORECASE)
    return (found[1], found[2]) if found and not files.is_folder(found[1]) else (path, "")


def members(path: str) -> list[str]:
    """Returns the paths of the files in an archive or in one of its folders. Any other file gives its own path."""
    stored, inner = split_container(path)
    if not _is_archive(stored) or files.is_folder(stored) or inner in (entries := _archive(stored).entries):
        return [path]
    folder = inner and f"{inner.rstrip('/')}/"
    if not (names := [name for name in entries if name.startswith(folder) and not _HIDDEN.search(name)]):
        raise UserError(f"{path}: no such file." if inner else f"{path}: holds no files.")
    return [f"{stored}/{name}" for name in names]


def plain_ending(path: str) -> str:
    """Returns the file's extension in lower case, ignoring any compression: .jsonl for a.JSONL.gz."""
    name = members(split_container(path, SPREADSHEETS)[0])[0].lower()
    return os.path.splitext(re.sub(f"{COMPRESSION}$", "", name))[1]


def seeks_cheaply(path: str) -> bool:
    """Tells whether the content can be read out of order. A compressed tar would be unpacked again from its start."""
    stored, inner = split_container(members(path)[0])
    return not (inner and _compression(stored)) and files.is_regular(stored)


@contextlib.contextmanager
def open_content(path: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Opens a file as two streams: its unpacked content, and its stored bytes, whose position shows progress."""
    member, *others = members(path)
    if others:
        raise UserError(f"{path}: holds several files. Name one: {some_of([member, *others])}.")
    stored_path, inner = split_container(member)
    if _is_archive(inner):
        raise UserError(f"{member}: is an archive inside an archive. Unpack {stored_path} first.")
    with _reporting_damage(path):
        archive = _archive(stored_path) if inner else None
        with (
            archive.open(archive.entries[inner]) if archive else files.open_binary(path) as stored,
            _unpacked(member, stored) as content,
        ):
            yield content, stored


def _is_archive(path: str) -> bool:
    return bool(re.search(rf"\.({_ARCHIVES})$", path, re.IGNORECASE))


def _compression(path: str) -> Callable[..., Any] | None:
    ending = os.path.splitext(path)[1][1:].lower()
    return _UNPACKERS.get(_SHORT_TAR_ENDINGS.get(ending, ending))


def _unpacked(path: str, stored: IO[bytes]) -> Any:
    return unpack(stored) if (unpack := _compression(path)) else stored


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, *_DAMAGE_OF_ARCHIVES) as error:
        raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None


def _archive(path: str) -> _Archive:
    if files.is_remote(path):
        return _open_archive(path, None)
    if not os.path.isfile(path):
        raise UserError(f"{path}: no such file.")
    return _open_archive(path, (os.stat(path).st_ino, os.stat(path).st_mtime_ns))


@functools.lru_cache(1)  # A corpus may be an archive of a million files, whose index must be read only once.
def _open_archive(path: str, version: object) -> _Archive:
    with contextlib.ExitStack() as stack:
        stored = stack.enter_context(files.open_binary(path))
        with _reporting_damage(path):
            archive = _open_zip(path, stored) if path.lower().endswith(".zip") else _open_tar(path, stored)
        weakref.finalize(archive, stack.pop_all().close)
    return archive


def _check_count(path: str, count: int) -> None:
    if count > MAX_MEMBERS:
        raise UserError(f"{path}: over the limit of {MAX_MEMBERS:,} files in an archive. Split it, or unpack it.")


def _open_zip(path: str, stored: IO[bytes]) -> _Archive:
    try:
        archive = zipfile.ZipFile(stored)
    except zipfile.BadZipFile:
        raise UserError(f"{path}: cut short, damaged, or not a zip file.") from None
    _check_count(path, len(archive.filelist))
    if any(member.flag_bits & 1 for member in archive.filelist):
        raise UserError(f"{path}: is protected by a password. Unpack it first.")
    return _Archive({name: name for name in sorted(archive.namelist()) if not name.endswith("/")}, archive.open)


class _StrictTarInfo(tarfile.TarInfo):
    """Otherwise `tarfile` takes a missing or damaged header for the end of the archive."""

    __slots__ = ()

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # This is the marker of the true end.
                raise
            raise tarfile.ReadError(str(error)) from None


def _open_tar(path: str, stored: IO[bytes]) -> _Archive:
    """A tar has no index, so it is read through once. Its files keep their order, so that reading never rewinds."""
    content = _unpacked(path, stored)
    archive = tarfile.TarFile(fileobj=content, tarinfo=_StrictTarInfo, errors="backslashreplace")
    entries: dict[str, tarfile.TarInfo] = {}
    for count, member in enumerate(archive, 1):
        _check_count(path, count)
        if member.isfile():  # Links and devices are skipped.
            entries.pop(name := member.name.removeprefix("./"), None)  # A later version replaces an earlier one.
            entries[name] = member
    while rest := content.read(1 << 20):  # This also verifies the checksum of the compression.
        if rest.strip(b"\0"):
            raise tarfile.ReadError("data follows the end of the archive")
    return _Archive(entries, archive.extractfile)

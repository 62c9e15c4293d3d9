"""Checks, for every command, that no output would replace an input or a part of a model.

It works from the flags' declarations. A flag that is named like a path is an input, unless its name contains
"output" or "dump". URLs are compared by their spelling, because TensorFlow must not be imported yet.
"""

import dataclasses
import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wwm_tf.checkpoints import folder_layout
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.options import is_path

_OUTPUT_FLAG = re.compile(r"(.*_)?(output|dump)_.*")
_MODEL_FLAG = re.compile(r"(.*_)?(model|teacher|checkpoint(_path)?|vocab_file|config_file)")


def check(options: Any, found: Mapping[str, Iterable[str]] | None = None) -> None:
    """Raises UserError if the command that `options` describes could destroy one of its inputs, or any model.

    Args:
        options: A dataclass of flags.
        found: For a flag such as --data_dir, the files that the command chose from that folder.
    """
    for field, value in _paths(options):
        if is_output(field.name) and (reason := next(_conflicts(field, value, options, found or {}), None)):
            is_file = field.name.endswith("_file")
            advice = "Name another file." if is_file else "Choose another folder, or move that file."
            raise UserError(f"--{field.name}={value}: {reason}. Nothing was changed. {advice}")


def is_output(name: str) -> bool:
    return is_path(name) and bool(_OUTPUT_FLAG.fullmatch(name))


def _paths(options: Any) -> Iterator[tuple[dataclasses.Field[Any], str]]:
    for field in dataclasses.fields(options):
        if is_path(field.name) and isinstance(value := getattr(options, field.name), str) and value:
            yield field, value


def _conflicts(output: dataclasses.Field[Any], value: str, options: Any, found: Mapping[str, Any]) -> Iterator[str]:
    """Yields the reasons why the flag `output` must not have this value."""
    writes, is_file = output.metadata["writes"], output.name.endswith("_file")
    # These are the files that the command may replace or remove. For a folder, they are globs inside it.
    usual = ["/dev/stdout" if value == "-" else value] if is_file else folder_layout.model_files()
    names = list(map(_plain, writes.names(options) if writes else usual))
    patterns = [glob.escape(name) if is_file else os.path.join(glob.escape(_plain(value)), name) for name in names]
    for flag, path, name in _replaced(patterns, _inputs(options, found)):
        may_be_own = flag != "teacher" and _MODEL_FLAG.fullmatch(flag)
        if not (writes and writes.keeps_model and may_be_own and _is_model_file(name)):
            yield f"writing there would replace {path}, which --{flag} reads"
    if is_file:  # A command that writes a folder knows which models in it are its own.
        for folder in filter(None, (_model_that_has(path, options) for path in names)):
            yield f"a file of this name is part of the model in {folder}"


def _inputs(options: Any, found: Mapping[str, Iterable[str]]) -> Iterator[tuple[str, str]]:
    """Yields the flag and the path of each file that the command may read."""
    for field, value in _paths(options):
        if is_output(field.name):
            continue
        yield from ((field.name, _plain(path)) for path in found.get(field.name, ()))
        for path in map(_plain, files.split_list(files.STANDARD_INPUT if value == "-" else value)):
            if files.is_remote(path) or field.name.endswith("_dir"):
                paths = [path]
            elif _MODEL_FLAG.fullmatch(field.name):
                paths = _model_files(path)
            else:
                paths = files.matching(path) or [path]
            yield from ((field.name, path) for path in paths)


def _replaced(patterns: list[str], inputs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Yields each input that one of the patterns matches, with the name that the file has among the outputs."""
    remote = list(filter(files.is_remote, patterns))
    local = (path for pattern in patterns if not files.is_remote(pattern) for path in glob.glob(pattern))
    existing = {key: path for path in local if (key := _file_key(path))}
    if not (existing or remote):
        return  # This avoids listing a large corpus when nothing can be replaced.
    for flag, path in inputs:
        if files.is_remote(path) and _matches(path, remote):
            yield flag, path, os.path.basename(path)
        elif (key := _file_key(path)) and key in existing:
            yield flag, path, os.path.basename(existing[key])


def _model_that_has(path: str, options: Any) -> str | None:
    """Returns the folder of a model that `path` is part of, or would become part of."""
    if files.is_remote(path):
        folder, name = os.path.split(path)
        models = (value for field, value in _paths(options) if _MODEL_FLAG.fullmatch(field.name))
        is_read = any(folder in (_plain(model), os.path.dirname(model)) for model in models)
        return folder if is_read and _is_model_file(name) else None
    for spelling in (os.path.abspath(path), os.path.realpath(path)):
        parent = os.path.dirname(spelling)
        for folder in (parent, os.path.dirname(parent)):
            if _is_model_file(os.path.relpath(spelling, folder)) and _files_in(folder, folder_layout.WEIGHTS):
                return folder
    return None


def _model_files(path: str) -> list[str]:
    """Returns the files of a model that is named by its folder, by one of its files, or by a checkpoint's prefix."""
    if os.path.isdir(path):
        return _files_in(path, folder_layout.model_files())
    is_weights = os.path.exists(f"{path}.index") or _matches(os.path.basename(path), folder_layout.WEIGHTS)
    return [path, *(_files_in(os.path.dirname(path), folder_layout.model_files()) if is_weights else ())]


def _files_in(folder: str, patterns: Iterable[str]) -> list[str]:
    return [path for pattern in patterns for path in glob.glob(os.path.join(glob.escape(folder), pattern))]


def _matches(path: str, patterns: Iterable[str]) -> bool:
    """Matches as a glob does, so a star does not match a slash."""
    return any(path.count("/") == pattern.count("/") and fnmatch.fnmatch(path, pattern) for pattern in patterns)


def _is_model_file(name: str) -> bool:
    return _matches(name, folder_layout.model_files())


def _file_key(path: str) -> tuple[int, int] | None:
    """Returns a key that all links and paths to one file share, or None if it is not a regular file."""
    try:
        status = os.stat(path)
    except NotADirectoryError:  # It names a member of a zip, or a sheet of a workbook.
        return _file_key(os.path.dirname(path))
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _plain(path: str) -> str:
    path = path.removeprefix("file://")
    return path.rstrip("/") if files.is_remote(path) else path

"""Declares a command's flags as a typed dataclass, and parses them with absl, as Google's scripts do."""

import codecs
import dataclasses
import io
import math
import os
import re
import shutil
import textwrap
import typing
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from absl import flags as absl_flags

from wwm_tf.errors import UserError
from wwm_tf.io import files

REQUIRED: Any = dataclasses.MISSING
_MAX_NUMBER = 2**31 - 1  # Steps, sizes and seeds become int32 tensors.
_PATH_FLAG = re.compile(r"(.*_)?(files?|dir|path|checkpoint|model)")


class FlagError(UserError):
    """A mistake on the command line."""


@dataclasses.dataclass(frozen=True)
class Need:
    """A condition on a command's settings, without which a flag would have no effect."""

    what: str  # Completes the sentence "--flag needs ...".
    is_met: Callable[[Any], object]


@dataclasses.dataclass(frozen=True)
class Writes:
    """What an output flag may replace or remove: paths for a file, and globs inside it for a folder."""

    names: Callable[[Any], Iterable[str]]
    keeps_model: bool = False  # A run may read its model from its own folder, because it checks that itself.


def given(*names: str) -> Need:
    """The need for one of these other flags. A name that a command does not have counts as not given."""
    return Need(f"--{names[0]}", lambda settings: any(getattr(settings, name, None) for name in names))


def flag(
    default: Any,
    help: str,
    *,
    choices: Collection[str] = (),
    least: float | None = None,
    most: float | None = None,
    positional: bool = False,
    needs: Need | Sequence[Need] = (),
    writes: Writes | None = None,
    identifies_run: bool = True,
) -> Any:
    """Declares a field of a keyword-only dataclass.

    Args:
        positional: The flag may also be given without its name.
        needs: Any value but the default is refused unless all of these are met.
        writes: For an output that is not simply the file that it names, or a model in the folder that it names.
        identifies_run: A training run can be resumed only with the same value. Turn this off if the flag does not
            affect the weights, or if the run compares its whole effect instead: the encoded examples, the model's
            config and head, or the value that a default stands for.
    """
    metadata = {"help": help, "choices": choices, "bounds": (least, most), "positional": positional}
    needs = [needs] if isinstance(needs, Need) else needs
    metadata |= {"needs": needs, "writes": writes, "identifies_run": identifies_run}
    return dataclasses.field(default=default, metadata=metadata)


def is_path(name: str) -> bool:
    return bool(_PATH_FLAG.fullmatch(name))


def check_needs(settings: Any) -> None:
    """Raises FlagError for the first flag that would have no effect."""
    for field in _fields(settings):
        for need in field.metadata["needs"]:
            require(settings, field.name, need)


def require(settings: Any, name: str, need: Need) -> None:
    """Checks one need. A command calls it for a need that only its model or its files can tell."""
    if getattr(settings, name) != settings.__dataclass_fields__[name].default and not need.is_met(settings):
        raise FlagError(f"--{name} needs {need.what}. Otherwise it has no effect, so leave it out.")


def run_identity(settings: Any, fields: Iterable[dataclasses.Field[Any]] | None = None) -> dict[str, Any]:
    """Returns the values that tell one training run from another, by flag.

    A file counts by its content, so that it may be moved. A file that is not named is None, which matches any.
    """
    identity: dict[str, Any] = {}
    for field in _fields(settings) if fields is None else fields:
        if not field.metadata["identifies_run"]:
            continue
        if (value := getattr(settings, field.name)) is None:
            identity[field.name] = None if is_path(field.name) else "default"
        elif is_path(field.name):
            paths = (path for pattern in files.split_list(value) for path in files.matching(pattern))
            identity[field.name] = ",".join(map(files.digest, filter(files.is_regular, paths))) or None
        else:
            identity[field.name] = value
    return identity


def parse[Parsed](kind: type[Parsed], arguments: Sequence[str]) -> Parsed:
    fields = _fields(kind)
    registry = absl_flags.FlagValues()
    for field in fields:
        _define(field, registry)
    try:
        unnamed = registry(["", *arguments])[1:]
    except absl_flags.Error as error:
        raise FlagError(" ".join(str(error).split())) from None
    values = {field.name: registry[field.name].value for field in fields}
    for field in fields:
        if unnamed and field.metadata["positional"] and not registry[field.name].present:
            values[field.name] = unnamed.pop(0)
    if unnamed:
        raise FlagError(f"Unexpected argument {unnamed[0]!r}. Write flags as --name=value, and put a glob in quotes.")
    settings = kind(**{field.name: _checked(field, values[field.name]) for field in fields})
    check_needs(settings)
    return settings


def subset[Parsed](kind: type[Parsed], parsed: object) -> Parsed:
    """The dataclass `kind`, filled from the flags of the same names."""
    return kind(**{field.name: getattr(parsed, field.name) for field in _fields(kind)})


def help_text(kind: type, program: str, summary: str) -> str:
    fields = sorted(_fields(kind), key=lambda field: field.default is not REQUIRED)
    positionals = "".join(f" {field.name.upper()}" for field in fields if field.metadata["positional"])
    width = min(shutil.get_terminal_size().columns, 110)
    lines = [f"usage: {program}{positionals} [--flag=value ...]", "", summary, ""]
    for field in fields:
        label = f"--{field.name}"
        if choices := field.metadata["choices"]:
            label += f"={'|'.join(choices)}"
        if field.default is REQUIRED:
            label = f"{_label(field)}  (required)"
        elif field.default is not None:
            label += f"  (default: {str(field.default).lower() if _type_of(field) is bool else field.default})"
        lines += [f"  {label}", textwrap.indent(textwrap.fill(field.metadata["help"], width - 6), " " * 6)]
    return "\n".join(lines)


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    if value in (None, ""):  # An unset shell variable leaves an empty value, which Google's scripts take as none.
        if field.default is REQUIRED:
            raise FlagError(f"{_label(field)} is required.")
        return field.default
    if isinstance(value, float) and not math.isfinite(value):
        raise FlagError(f"--{field.name} must be a number.")
    if field.name.endswith("_encoding"):
        try:
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(value).name)
        except LookupError:
            raise FlagError(f"--{field.name}={value}: unknown. Try utf-8 or gb18030.") from None
    if is_path(field.name):  # A shell does not expand ~ after an equals sign.
        return ",".join(map(os.path.expanduser, value.split(",")))
    return value


def _fields(kind: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(kind)


def _label(field: dataclasses.Field[Any]) -> str:
    return f"--{field.name}" + (f", or {field.name.upper()}," if field.metadata["positional"] else "")


def _type_of(field: dataclasses.Field[Any]) -> Any:
    return next(iter(typing.get_args(field.type)), field.type)  # int, for int | None too.


def _define(field: dataclasses.Field[Any], registry: absl_flags.FlagValues) -> None:
    name, kind = field.name, _type_of(field)
    default: Any = None if field.default is REQUIRED else field.default
    options: dict[str, Any] = {"help": field.metadata["help"], "flag_values": registry, "module_name": __name__}
    if field.metadata["choices"]:
        absl_flags.DEFINE_enum(name, default, list(field.metadata["choices"]), case_sensitive=False, **options)
    elif kind in (int, float):
        least, most = field.metadata["bounds"]
        options |= {"lower_bound": least, "upper_bound": _MAX_NUMBER if most is None and kind is int else most}
        (absl_flags.DEFINE_integer if kind is int else absl_flags.DEFINE_float)(name, default, **options)
    else:
        (absl_flags.DEFINE_bool if kind is bool else absl_flags.DEFINE_string)(name, default, **options)

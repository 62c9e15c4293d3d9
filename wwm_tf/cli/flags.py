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
from collections.abc import Collection, Sequence
from typing import Any

from absl import flags as absl_flags

from wwm_tf.errors import UserError

REQUIRED: Any = dataclasses.MISSING
_MAX_NUMBER = 2**31 - 1  # Steps, sizes and seeds become int32 tensors.
_PATH_FLAG = re.compile(r"(.*_)?(files?|dir|path|checkpoint|model)")


class FlagError(UserError):
    """A mistake on the command line."""


def flag(
    default: Any,
    help: str,
    *,
    choices: Collection[str] = (),
    least: float | None = None,
    most: float | None = None,
    positional: bool = False,
) -> Any:
    """A field of a keyword-only dataclass. A `positional` flag may also be given without its name."""
    metadata = {"help": help, "choices": choices, "bounds": (least, most), "positional": positional}
    return dataclasses.field(default=default, metadata=metadata)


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
    return kind(**{field.name: _checked(field, values[field.name]) for field in fields})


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
    if _PATH_FLAG.fullmatch(field.name):  # A shell does not expand ~ after an equals sign.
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

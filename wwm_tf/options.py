"""Declares each option once, as a dataclass field. Command-line flags and Python keywords both come from that."""

import codecs
import dataclasses
import difflib
import functools
import io
import math
import numbers
import os
import re
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from wwm_tf.errors import FlagError, KeywordError

REQUIRED: Any = dataclasses.MISSING
_MAX_NUMBER = 2**31 - 1  # Steps, sizes and seeds become int32 tensors.
_PATH_NAME = re.compile(r"(.*_)?(files?|dir|path|checkpoint|model|teacher|dict)")

type Path = str | os.PathLike[str]
type Field = dataclasses.Field[Any]


@dataclasses.dataclass(frozen=True)
class Need:
    """A condition on a command's options. An option that needs it has no effect unless it is met."""

    what: str  # Completes the sentence "--flag needs ...".
    is_met: Callable[[Any], object]


@dataclasses.dataclass(frozen=True)
class Writes:
    """What an output option may replace or remove: paths for a file, or glob patterns inside a folder."""

    names: Callable[[Any], Iterable[str]]
    keeps_model: bool = False  # A training run may read its model from its own folder, and checks that itself.


def given(*names: str) -> Need:
    """Returns the need for one of these other options. An option that the command lacks counts as not given."""
    return Need(f"--{names[0]}", lambda options: any(getattr(options, name, None) for name in names))


def option(
    default: Any,
    help: str,
    *,
    choices: Collection[str] | Callable[[], Collection[str]] = (),
    least: float | None = None,
    most: float | None = None,
    positional: bool = False,
    needs: Need | Sequence[Need] = (),
    writes: Writes | None = None,
    identifies_run: bool = True,
) -> Any:
    """Declares a field of a keyword-only dataclass. The field's annotation is the option's type.

    Args:
        choices: The allowed values, or a function that returns them.
        least, most: The bounds of a number.
        positional: On the command line, the value may also be given without the flag's name.
        needs: Any value but the default is refused unless all of these are met.
        writes: Describes an output that is more than the one file, or the model folder, that the option names.
        identifies_run: A training run can be resumed only with the same value. Turn this off if the option does not
            affect the weights, or if the run compares its whole effect instead: the encoded examples, the model's
            config and head, or the value that a default stands for.
    """
    metadata: dict[str, Any] = {"help": help, "choices": choices, "bounds": (least, most), "positional": positional}
    needs = [needs] if isinstance(needs, Need) else needs
    metadata |= {"needs": needs, "writes": writes, "identifies_run": identifies_run}
    return dataclasses.field(default=default, metadata=metadata)


# Declares an option that does not affect the weights, or whose effect a resumed run compares instead of its value.
uncompared_option = functools.partial(option, identifies_run=False)


def fields_of(kind: Any) -> dict[str, Field]:
    return {field.name: field for field in dataclasses.fields(kind)}


def type_of(field: Field) -> Any:
    """Returns the type without None: int for `int | None`."""
    return next(iter(typing.get_args(field.type)), field.type)


def choices_of(field: Field) -> Collection[str]:
    choices = field.metadata["choices"]
    return choices() if callable(choices) else choices


def is_path(name: str) -> bool:
    return bool(_PATH_NAME.fullmatch(name))


def build[Options](kind: type[Options], values: Mapping[str, Any], prefix: str = "--") -> Options:
    """Checks the values, and returns the options. Messages put `prefix` before an option's name."""
    fields = fields_of(kind)
    check_known(values, fields)
    options = kind(**{name: _checked(field, values.get(name), prefix + name) for name, field in fields.items()})
    for name, field in fields.items():
        for need in field.metadata["needs"]:
            require(options, name, need)
    return options


def check_known(keywords: Iterable[str], known: Collection[str]) -> None:
    for name in keywords:
        if name not in known:
            advice = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, 1))
            raise KeywordError(f"Unknown keyword {name}.{advice}")


def require(options: Any, name: str, need: Need) -> None:
    """Refuses an option whose need is not met. A command calls this for a need that depends on its model."""
    if getattr(options, name) != fields_of(options)[name].default and not need.is_met(options):
        raise FlagError(f"--{name} needs {need.what}. Otherwise it has no effect, so leave it out.")


def _checked(field: Field, value: Any, label: str) -> Any:
    # An unset shell variable leaves an empty value, which Google's scripts also treat as not given.
    if value is None or (isinstance(value, str) and not value):
        if field.default is REQUIRED:
            raise KeywordError(f"{label} is required.")
        return field.default
    kind = type_of(field)
    if kind in (int, float):
        return _checked_number(field, value, label)
    if kind is str and isinstance(value, os.PathLike | list | tuple) and not choices_of(field):
        items = [value] if isinstance(value, os.PathLike) else value
        if all(isinstance(item, str | os.PathLike | numbers.Integral) for item in items):
            return _checked(
                field, ",".join(os.fspath(i) if isinstance(i, os.PathLike) else str(i) for i in items), label
            )
    elif kind is str and field.name.endswith("_column") and type(value) is int:
        return str(value)
    if not isinstance(value, field.type) or (isinstance(value, str) and "\0" in value):  # type: ignore[arg-type]
        wanted = "True or False" if kind is bool else "a path" if is_path(field.name) else "a string"
        wanted = f"one of {', '.join(choices)}" if (choices := choices_of(field)) else wanted
        raise FlagError(f"{label} must be {wanted}, not {value!r:.80}.")
    return _checked_text(field, value, label) if isinstance(value, str) else value


def _checked_number(field: Field, value: Any, label: str) -> float:
    is_whole, (least, most) = type_of(field) is int, field.metadata["bounds"]
    is_number = isinstance(value, numbers.Integral if is_whole else numbers.Real) and not isinstance(value, bool)
    if not is_number or not (is_whole or math.isfinite(value)):
        raise FlagError(f"{label} must be {'a whole number' if is_whole else 'a number'}, not {value!r:.80}.")
    if least is not None and value < least:
        raise FlagError(f"{label} must be at least {least}, not {value}.")
    if (most := _MAX_NUMBER if most is None and is_whole else most) is not None and value > most:
        raise FlagError(f"{label} must be at most {most}, not {value}.")
    return int(value) if is_whole else float(value)


def _checked_text(field: Field, value: str, label: str) -> str:
    if choices := choices_of(field):
        if value.lower() not in choices:
            raise FlagError(f"{label} must be one of {', '.join(choices)}, not {value!r:.80}.")
        return value.lower()
    if field.name.endswith("_encoding"):
        try:
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(value).name)
        except LookupError:
            raise FlagError(f"{label}={value}: unknown encoding. Try utf-8 or gb18030.") from None
    if is_path(field.name):  # A shell does not expand ~ after an equals sign.
        return ",".join(map(os.path.expanduser, value.split(",")))
    return value

"""Turns declared options into flags, which absl parses as it does for Google's scripts, and into help texts."""

import shutil
import textwrap
from collections.abc import Sequence

from absl import flags as absl_flags

from wwm_tf import options
from wwm_tf.errors import FlagError

_DEFINITIONS = {
    bool: absl_flags.DEFINE_bool,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
}


def asks_for_help(arguments: Sequence[str]) -> bool:
    return not {"-h", "--help", "--helpshort", "--helpfull"}.isdisjoint(arguments)


def value_in(arguments: Sequence[str], name: str, may_be_first: bool = False) -> str:
    """Returns one flag's value, for a command whose other flags depend on it. It is empty if the flag is not there."""
    found = [first for first in arguments[:1] if may_be_first and not first.startswith("-")]
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, has_value, value = argument.partition("=")
        if flag == f"--{name}":
            found.append(value if has_value else following)
    return found[-1] if found else ""


def parse[Options](kind: type[Options], arguments: Sequence[str]) -> Options:
    fields, registry = options.fields_of(kind), absl_flags.FlagValues()
    for name, field in fields.items():
        _DEFINITIONS[options.type_of(field)](name, None, "", flag_values=registry, module_name=__name__)  # type: ignore[operator]
    try:
        unnamed = registry(["", *arguments])[1:]
    except absl_flags.Error as error:
        raise FlagError(" ".join(str(error).split())) from None
    values = registry.flag_values_dict()
    for name, field in fields.items():
        if unnamed and field.metadata["positional"] and not registry[name].present:
            values[name] = unnamed.pop(0)
    if unnamed:
        raise FlagError(f"Unexpected argument {unnamed[0]!r}. Write flags as --name=value, and put a glob in quotes.")
    for name, field in fields.items():
        if field.metadata["positional"] and field.default is options.REQUIRED and not values[name]:
            raise FlagError(f"{name.upper()} is required. Give it as an argument, or as --{name}.")
    return options.build(kind, values)


def help_text(kind: type, program: str, summary: str) -> str:
    fields = sorted(options.fields_of(kind).values(), key=lambda field: field.default is not options.REQUIRED)
    positionals = "".join(f" {field.name.upper()}" for field in fields if field.metadata["positional"])
    width = min(shutil.get_terminal_size().columns, 110)
    lines = [f"usage: {program}{positionals} [--flag=value ...]", "", summary, ""]
    for field in fields:
        label = f"--{field.name}"
        if choices := options.choices_of(field):
            label += f"={'|'.join(choices)}"
        if field.default is options.REQUIRED:
            label += "  (required)"
        elif field.default is not None:
            label += f"  (default: {str(field.default).lower() if isinstance(field.default, bool) else field.default})"
        lines += [f"  {label}", textwrap.indent(textwrap.fill(field.metadata["help"], width - 6), " " * 6)]
    return "\n".join(lines)

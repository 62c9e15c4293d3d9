"""Checks the arguments of the Python interface, so that a wrong one is named at once."""

import numbers
import os
from collections.abc import Collection

from wwm_tf.errors import UserError


def path(name: str, value: object) -> str:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(text, str) and text and "\0" not in text):
        raise UserError(f"{name} must be a path, as a str or a pathlib.Path, not {value!r:.80}.")
    return os.path.expanduser(text)


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UserError(f"{name} must be a whole number, not {value!r:.80}.")
    if int(value) < least:
        raise UserError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise UserError(f"{name} must be one of {', '.join(choices)}, not {value!r:.80}.")

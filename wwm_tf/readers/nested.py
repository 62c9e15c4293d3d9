"""Reads fields that hold lists or objects, as tagging and question files have them."""

import ast
import contextlib
import json
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wwm_tf.errors import some_of
from wwm_tf.readers.columns import named_for

_LENIENT_JSON = json.JSONDecoder(strict=False)  # It allows tabs and line ends inside a string.

_log = logging.getLogger(__name__)


def parsed(value: Any) -> Any:
    """Parses a cell that holds a list or object in JSON or Python syntax. Any other value is returned unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (_LENIENT_JSON.decode, ast.literal_eval):  # The second takes only literals, and runs no code.
            with contextlib.suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                return parse(value.lstrip())
    return value


def first_of(fields: Mapping[str, Any], keys: Iterable[str], default: Any = None) -> Any:
    """Returns the value of the first key that has one."""
    return next((value for value in map(fields.get, keys) if value is not None), default)


def name_left_out(origin: object, names: Collection[str]) -> None:
    """Tells the user which columns or fields are not read. Id columns are not mentioned."""
    if unread := set(names).difference(named_for("id", names)):
        _log.info("%s: these columns or fields are left out: %s.", origin, some_of(unread, 30))

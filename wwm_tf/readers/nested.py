"""Reads fields that hold lists or objects, as tagging and question files have them."""

import ast
import contextlib
import json
import logging
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wwm_tf.errors import some_of
from wwm_tf.readers.columns import named_for

_LENIENT_JSON = json.JSONDecoder(strict=False)  # It allows tabs and line ends inside a string.
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.]*+(?:e[-+]\d++)?|True|False|None"""
_NUMPY_LIST = re.compile(rf"\s*+\[\s*+(?:{_ITEM})(?:\s++(?:{_ITEM}))++\s*+\]\s*+")

_log = logging.getLogger(__name__)


def parsed(value: Any) -> Any:
    """Parses a cell that holds a list or object as JSON, Python or NumPy prints it. Any other value is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        # NumPy prints no commas, and Python's syntax would join its strings into one.
        written = f"[{','.join(re.findall(_ITEM, value))}]" if _NUMPY_LIST.fullmatch(value) else value.lstrip()
        for parse in (_LENIENT_JSON.decode, ast.literal_eval):  # The second takes only literals, and runs no code.
            with contextlib.suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                return parse(written)
    return value


def parsed_texts(value: Any) -> Any:
    """Parses a cell only if it holds a list of strings, so that a text such as [1] stays a text."""
    items = parsed(value)
    return items if isinstance(items, list) and all(isinstance(item, str) for item in items) else value


def first_of(fields: Mapping[str, Any], keys: Iterable[str], default: Any = None) -> Any:
    """Returns the value of the first key that has one."""
    return next((value for value in map(fields.get, keys) if value is not None), default)


def name_left_out(origin: object, names: Collection[str]) -> None:
    """Tells the user which columns or fields are not read. Id columns are not mentioned."""
    if unread := set(names).difference(named_for("id", names)):
        _log.info("%s: these columns or fields are left out: %s.", origin, some_of(unread, 30))

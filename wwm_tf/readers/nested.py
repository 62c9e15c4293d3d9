"""Fields that hold lists or objects, as tagging and question files have them."""

import ast
import json
import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from wwm_tf.errors import some_of
from wwm_tf.readers.columns import named_for

_log = logging.getLogger(__name__)


def parsed(value: Any) -> Any:
    """Returns the list or object that a cell spells in JSON or, as pandas writes it, in Python. Other values stay."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):  # The second takes only literals, and runs no code.
            try:
                return parse(value)
            except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                continue
    return value


def first_of(fields: Mapping[str, Any], keys: Iterable[str], default: Any = None) -> Any:
    """Returns the value of the first of the keys that has one."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return default


def name_left_out(origin: object, names: Collection[str]) -> None:
    """Tells the user which columns or fields are not read. Ids go without saying."""
    if unread := set(names).difference(named_for("id", names)):
        _log.info("%s: these columns or fields are left out: %s.", origin, some_of(unread, 30))

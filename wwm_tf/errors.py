"""The error that users see."""

import importlib.util
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. Its message is one line that names the place, the cause and the fix."""


class FlagError(UserError):
    """A flag or keyword has a wrong value, or does not fit the others."""


class KeywordError(FlagError, TypeError):
    """A function was called with an unknown keyword, or without a required one."""


def some_of(names: Iterable[str], limit: int = 3) -> str:
    """Lists the first few names, so that a message stays one readable line."""
    ordered = sorted(names)
    rest = f" and {len(ordered) - limit} more" if len(ordered) > limit else ""
    return ", ".join(ordered[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """Returns a phrase such as "1 file" or "2,000 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first_line(error: BaseException) -> str:
    """Returns the first line of a library's error message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def check_installed(purpose: str, extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise UserError(f"{purpose} needs {some_of(missing)}. In wwm_tf's folder, run: pip install '.[{extra}]'")

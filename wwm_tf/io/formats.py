"""Reads and writes the versioned JSON files that describe records and models."""

import dataclasses
import typing
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging

VERSION = 1  # Raise it, and migrate in `read`, when a field changes its meaning.


def write(path: str, content: dict[str, Any]) -> None:
    staging.write_json(path, {"format_version": VERSION} | content)


def read(path: str) -> dict[str, Any]:
    content = files.read_json(path)
    if (version := content.pop("format_version", None)) != VERSION:
        raise UserError(f"{path}: has format_version {version!r}; this wwm_tf reads {VERSION}. Upgrade wwm_tf.")
    return content


def build[Described](kind: type[Described], values: Any, origin: str) -> Described:
    """Builds the dataclass `kind` from a JSON object, and checks each field's type. Other keys are ignored."""
    if not isinstance(values, dict):
        raise UserError(f"{origin}: damaged: it does not hold a {kind.__name__}.")
    known = {}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        value = values.get(field.name, field.default)
        inner: Any = next(iter(typing.get_args(field.type)), field.type)  # For int | None, it is int.
        is_nested = dataclasses.is_dataclass(inner)
        if isinstance(value, list):
            value = tuple(build(inner, item, origin) if is_nested else item for item in value)
        elif isinstance(value, dict) and is_nested:
            value = build(inner, value, origin)
        if typing.get_origin(field.type) is tuple:
            fits = isinstance(value, tuple) and all(isinstance(item, inner) for item in value)
        else:
            fits = isinstance(value, field.type)  # type: ignore[arg-type]
        if not fits:
            raise UserError(f"{origin}: damaged: {field.name} is missing or of the wrong type.")
        known[field.name] = value
    return kind(**known)

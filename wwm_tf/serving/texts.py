"""Lets a method take one text or many, and works through many in groups."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wwm_tf.errors import UserError

_TEXTS_AT_ONCE = 4096  # This is enough to find rows of similar length, and it bounds the memory.

type Texts = str | Iterable[str]


def in_groups(compute: Callable[[Sequence[Any]], Iterable[Any]], items: Sequence[Any]) -> list[Any]:
    groups = (items[start : start + _TEXTS_AT_ONCE] for start in range(0, len(items), _TEXTS_AT_ONCE))
    return list(itertools.chain.from_iterable(map(compute, groups)))


def is_many(texts: object) -> bool:
    return not (texts is None or isinstance(texts, str))


def like(texts: object, results: Any) -> Any:
    return results if is_many(texts) else results[0]


def listed(texts: str | Iterable[str]) -> list[str]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # Iterating would give only its keys.
        raise UserError(f"Texts are a str or a list of them, not a {type(texts).__name__}. Pass one of its columns.")
    found = list(texts) if np.iterable(texts) and not isinstance(texts, str | bytes) else [texts]
    for number, text in enumerate(found):
        if not isinstance(text, str):  # It may be the NaN that stands for a table's empty cell.
            raise UserError(f"Text {number} is of type {type(text).__name__}, not str.")
    return found


def paired(firsts: str | Iterable[str], seconds: str | Iterable[str]) -> list[tuple[str, str]]:
    """Returns the pairs. A single text on one side is paired with each text on the other."""
    left, right = listed(firsts), listed(seconds)
    if not (is_many(firsts) and is_many(seconds)):
        return list(itertools.product(left, right))
    if len(left) != len(right):
        raise UserError(f"{len(left)} texts cannot be paired with {len(right)}.")
    return list(zip(left, right, strict=True))


def unzipped(items: Any, second_texts: Texts | None) -> tuple[Texts, Texts | None]:
    """Returns the first and the second texts of a list of pairs. Anything else comes back as it is."""
    if second_texts is not None:
        return items, second_texts
    items = list(items) if isinstance(items, Iterator) else items
    if (
        isinstance(items, list | tuple)
        and items
        and all(isinstance(item, list | tuple) and len(item) == 2 for item in items)
    ):
        return [first for first, _ in items], [second for _, second in items]
    return items, None


def with_choices(questions: Texts, choices: Any, contexts: Texts) -> tuple[list[tuple[str, str, list[str]]], bool]:
    """Returns each question with its context and choices, and whether any of the three was given as many.

    One that is given singly is shared by all.
    """
    if isinstance(choices, str | Mapping) or not np.iterable(choices):
        raise UserError(f"Choices are a list of texts, or a list of such lists, not a {type(choices).__name__}.")
    items = list(choices)
    has_lists = all(np.iterable(item) and not isinstance(item, str) for item in items) if items else is_many(questions)
    columns: list[list[Any]] = [listed(questions), listed(contexts), list(map(listed, items if has_lists else [items]))]
    are_many = (is_many(questions), is_many(contexts), has_lists)
    if len(sizes := set(map(len, itertools.compress(columns, are_many)))) > 1:
        raise UserError(f"Pass as many questions, contexts and lists of choices, not {min(sizes)} and {max(sizes)}.")
    count = max(sizes, default=1)
    return list(zip(*(column * count if len(column) == 1 else column for column in columns), strict=True)), any(
        are_many
    )

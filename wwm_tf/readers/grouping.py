"""Gathers a stream's queries into groups for a model."""

import queue
import threading
from collections.abc import Iterable, Iterator

from wwm_tf.readers.streams import Query

_ITEMS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 500_000
_PAUSE_SECONDS = 0.02


def as_they_come(queries: Iterable[Query]) -> Iterator[list[Query]]:
    """In groups that are large while the input keeps up, and that never wait for a pipe that pauses."""
    waiting: queue.Queue[Query | Exception | None] = queue.Queue(64)

    def read() -> None:
        try:
            for query in queries:
                waiting.put(query)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    group: list[Query] = []
    characters = 0
    while True:
        try:
            item = waiting.get(timeout=_PAUSE_SECONDS if group else None)
        except queue.Empty:
            characters = _CHARACTERS_AT_ONCE
        else:
            if not isinstance(item, Query):
                break
            group.append(item)
            characters += sum(map(len, item.texts))
        if len(group) >= _ITEMS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield group
            group, characters = [], 0
    if group:  # Also before a bad line, so that the output is whole up to it.
        yield group
    if item:
        raise item

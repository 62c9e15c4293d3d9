"""Groups the examples of a stream, so that a model can predict many at once."""

import contextlib
import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any

_ITEMS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 500_000
_PAUSE_SECONDS = 0.02


def as_they_come(examples: Iterable[Any], most: int = _ITEMS_AT_ONCE) -> Iterator[list[Any]]:
    """Yields large groups while the input keeps coming, and a smaller group as soon as a pipe pauses."""
    waiting: queue.Queue[Any] = queue.Queue(64)

    def read() -> None:
        try:
            for example in examples:
                waiting.put(example)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while not isinstance(item := waiting.get(), Exception | None):
        group, characters = [item], 0
        with contextlib.suppress(queue.Empty):
            while len(group) < min(most, _ITEMS_AT_ONCE) and characters < _CHARACTERS_AT_ONCE:
                if isinstance(item := waiting.get(timeout=_PAUSE_SECONDS), Exception | None):
                    waiting.put(item)  # The end or an error must wait until this group has been answered.
                    break
                group.append(item)
                characters += len(item.text) + len(item.text_b or "")
        yield group
    if item:
        raise item

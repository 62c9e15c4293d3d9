"""Runs a function over a stream on several cores, in order and in bounded memory."""

import collections
import concurrent.futures
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from wwm_tf.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A pool that leaves no process behind. With one worker, everything runs in this process."""

    def __init__(self, count: int) -> None:
        self._ahead = 3 * count
        # Spawned, not forked: the caller may have TensorFlow's threads running.
        context = multiprocessing.get_context("spawn")
        self._pool = concurrent.futures.ProcessPoolExecutor(count, context, _start) if count > 1 else None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if not self._pool:
            yield from map(function, items)
            return
        pending: collections.deque[concurrent.futures.Future[Result]] = collections.deque()
        try:
            for item in items:
                # A worker inherits this mask, so Ctrl-C reaches only its parent, even while it starts up.
                previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                try:
                    pending.append(self._pool.submit(function, item))
                finally:
                    signal.pthread_sigmask(signal.SIG_SETMASK, previous)
                if len(pending) > self._ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except concurrent.futures.BrokenExecutor:
            raise UserError("A worker was killed, perhaps for lack of memory. Try a lower --num_workers.") from None


def _start() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)

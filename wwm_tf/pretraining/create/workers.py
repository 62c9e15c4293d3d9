"""Runs a function over a stream on several cores, in order and in bounded memory."""

import collections
import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wwm_tf.errors import UserError


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """A pool that leaves no process behind. With one worker, everything runs in this process."""

    def __init__(self, count: int, scratch: str) -> None:
        self._scratch, self._ahead = scratch, 3 * count
        # Workers are spawned and not forked, because the caller may have TensorFlow's threads running.
        context = multiprocessing.get_context("spawn")
        self._pool = concurrent.futures.ProcessPoolExecutor(count, context, _exit_with_parent) if count > 1 else None

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if not self._pool:
            yield from map(function, items)
            return
        # The function may hold megabytes, such as a vocabulary, so it is handed over once and not with each item.
        function_path = _stored(function, self._scratch)
        pending: collections.deque[concurrent.futures.Future[str]] = collections.deque()
        try:
            for item in items:
                with _starting_a_worker():
                    pending.append(self._pool.submit(_call, function_path, item))
                if len(pending) > self._ahead:
                    yield _taken(pending.popleft().result())
            while pending:
                yield _taken(pending.popleft().result())
        except concurrent.futures.BrokenExecutor:
            raise UserError("A worker was killed, perhaps for lack of memory. Try a lower --num_workers.") from None


@contextlib.contextmanager
def _starting_a_worker() -> Iterator[None]:
    """Wraps each submission, because the pool may start a process at any of them."""
    # The process inherits this signal mask, so Ctrl-C reaches only its parent, even while it starts up.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    # Otherwise the process would run the caller's script again, which may have no `if __name__ == "__main__"`.
    script, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _call(function_path: str, item: object) -> str:
    """Returns the path of a file with the result. A pipe would wake both processes for every 64 kB of it."""
    return _stored(_function_at(function_path)(item), os.path.dirname(function_path))


def _stored(value: object, folder: str) -> str:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    return stream.name


def _taken(path: str) -> Any:
    with open(path, "rb") as stream:
        os.remove(path)
        return pickle.load(stream)


@functools.lru_cache(maxsize=1)
def _function_at(path: str) -> Callable[[object], Any]:
    with open(path, "rb") as stream:
        return pickle.load(stream)


def _exit_with_parent() -> None:
    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()

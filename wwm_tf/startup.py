"""Imports TensorFlow quietly and with the right settings, and leaves the caller's process as it was."""

import contextlib
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from wwm_tf.errors import UserError

# TensorFlow reads these as it is imported. A user's own settings take precedence.
_SETTINGS = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "1",  # It is off by default on AMD processors.
    # The TPU builds read gs:// files in blocks of 512 MiB, into a cache of 160 GiB. With zero, a read fetches only
    # the bytes that it asks for, and our readers have their own buffers.
    "GCS_READ_CACHE_BLOCK_SIZE_MB": "0",
    "GCS_READ_CACHE_MAX_SIZE_MB": "0",
}
_WANTS_LOGS = os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")
# A command sets this. TensorFlow's modules last as long as its process, so no garbage collection need look at them.
freezes_modules = False
_running_processes: set[int] = set()  # A child that is forked inherits this.


def import_tensorflow(takes_tpu: bool = False) -> Any:
    """Returns the module. Only one process can hold a TPU, and a TPU build takes it at import if it is allowed to."""
    if "tensorflow" not in sys.modules:
        # A TPU's library may end the process, and then its messages are all that the user has to go by.
        with environment(_SETTINGS if takes_tpu else _SETTINGS | {"TPU_LOAD_LIBRARY": "0"}), muted(not takes_tpu):
            was_collecting = gc.isenabled()
            gc.disable()  # It would search the same modules again and again, and find nothing.
            try:
                importlib.import_module("tensorflow")
                if freezes_modules:
                    gc.freeze()
            finally:
                if was_collecting:
                    gc.enable()
    return sys.modules["tensorflow"]


@contextlib.contextmanager
def environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Sets the environment variables that are not set yet. At the end, it also undoes what libraries have set."""
    before = dict(os.environ)
    os.environ.update({**defaults, **before})
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def session(shows_reports: bool = True) -> Iterator[None]:
    """Wraps a command or a public function. It shows our messages, unless the caller has configured logging."""
    ours, root = logging.getLogger("wwm_tf"), logging.getLogger()
    with environment({}), contextlib.ExitStack() as cleanup:
        if not ours.hasHandlers():
            ours.addHandler(handler := Messages())
            cleanup.callback(ours.removeHandler, handler)
            cleanup.callback(ours.setLevel, ours.level)
            ours.setLevel(ours.level or (logging.INFO if shows_reports else logging.WARNING))
        if not root.handlers:  # Otherwise absl's first message would configure the root logger.
            root.addHandler(placeholder := logging.NullHandler())
            cleanup.callback(root.removeHandler, placeholder)
        for library in () if _WANTS_LOGS else (logging.getLogger("tensorflow"),):
            library.addFilter(_is_error)
            cleanup.callback(library.removeFilter, _is_error)
        yield


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


class Messages(logging.Handler):
    """Writes reports to standard output and warnings to standard error, clear of any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        import tqdm

        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        tqdm.tqdm.write(record.getMessage(), stream)
        stream.flush()


@contextlib.contextmanager
def muted(is_wanted: bool = True) -> Iterator[None]:
    """Some of TensorFlow's C++ logs ignore its log level, so standard error itself is turned away."""
    if _WANTS_LOGS or not is_wanted:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


def check_not_forked() -> None:
    """Call it before each use of a model. A runtime's threads do not survive a fork, and a child would hang."""
    _running_processes.add(os.getpid())
    if len(_running_processes) > 1:
        raise UserError(
            "This process was forked after a model was loaded, and TensorFlow cannot run in it. Load models only "
            'after the fork, or start processes with multiprocessing.get_context("spawn").'
        )

"""Shows progress bars in a terminal, a notebook or a log file."""

import importlib.util
import sys
from typing import Any

import tqdm


class _LogFileBar(tqdm.tqdm):
    """tqdm erases and redraws every bar around a logged message, even a bar whose delay has not passed."""

    def clear(self, nolock: bool = False) -> None:
        if self._is_shown():
            super().clear(nolock)

    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        if self._is_shown():
            super().refresh(nolock, lock_args)

    def _is_shown(self) -> bool:
        return not self.disable and self.format_dict["elapsed"] >= self.delay


def is_interactive() -> bool:
    return sys.stderr.isatty() or _is_notebook()


def bar(description: str, total: int, unit: str, **options: Any) -> tqdm.tqdm:
    if not is_interactive():  # A log file gets an update every 30 seconds, and none from a short job.
        options = {"mininterval": 30, "maxinterval": 60, "delay": 30} | options
        return _LogFileBar(desc=description, total=total, unit=unit, **options)
    options = {"leave": False, "dynamic_ncols": True} | options
    has_widgets = _is_notebook() and importlib.util.find_spec("ipywidgets")
    kind = importlib.import_module("tqdm.notebook").tqdm if has_widgets else tqdm.tqdm
    return kind(desc=description, total=total, unit=unit, **options)


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")

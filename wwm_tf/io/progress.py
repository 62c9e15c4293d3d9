"""Progress bars that also behave in a log file."""

import sys
from typing import Any

import tqdm


def bar(description: str, total: int, unit: str, **options: Any) -> tqdm.tqdm:
    if sys.stderr.isatty():
        options = {"leave": False, "dynamic_ncols": True} | options
    else:  # A log gets an update now and then, and none from a short job.
        options = {"mininterval": 30, "maxinterval": 60, "delay": 30} | options
    return tqdm.tqdm(desc=description, total=total, unit=unit, **options)

"""Runs the command lines in a JSON file in turn, as one worker, and prints their exit statuses on the last line."""

import gc
import json
import sys
from pathlib import Path

from wwm_tf import startup
from wwm_tf.cli import main

startup.import_tensorflow()
from replicas import without_plots  # noqa: E402

from wwm_tf.runtime import connection  # noqa: E402

joined, join = [], connection._strategy


def join_once(*arguments):
    """A process can join a cluster only once."""
    if not joined:
        joined.append(join(*arguments))
    return joined[0]


connection._strategy = join_once
gc.disable()  # Searching TensorFlow's graphs would take a third of the time.
with without_plots():
    print([main.run(arguments) for arguments in json.loads(Path(sys.argv[1]).read_text())])
gc.freeze()

"""Runs the command lines in a JSON file one after another, as one worker. A process can join a cluster only once."""

import functools
import json
import sys
from pathlib import Path

from wwm_tf import startup
from wwm_tf.cli import main

startup.import_tensorflow()
from wwm_tf.runtime import connection  # noqa: E402

connection.connect = functools.cache(connection.connect)
sys.exit(max(main.run(arguments) for arguments in json.loads(Path(sys.argv[1]).read_text())))

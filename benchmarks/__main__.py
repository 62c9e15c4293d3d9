"""Prints the tables of docs/measurements.md. It needs about 20 GB of disk."""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    commands,
    data_creation,
    fine_tuning,
    growth,
    lexicon,
    measure,
    pair_tasks,
    pretraining,
    scale,
    serving,
    student,
    variants,
)
from wwm_tf.checkpoints.locations import find_weights

PARTS: dict[str, Callable[[Path, Path], None]] = {
    "data": data_creation.run,
    "scale": scale.run,
    "pretraining": pretraining.run,
    "bfloat16": functools.partial(pretraining.run, precision="bfloat16"),
    "fine_tuning": functools.partial(fine_tuning.run, fine_tuning.CASES),
    "other_heads": functools.partial(fine_tuning.run, fine_tuning.OTHER_HEADS),
    "embedding": functools.partial(pair_tasks.run, pair_tasks.EMBEDDING),
    "multiple_choice": functools.partial(pair_tasks.run, pair_tasks.MULTIPLE_CHOICE),
    "variants": variants.run,
    "lexicon": lexicon.run,
    "serving": serving.run,
    "student": student.run,
    "growth": growth.run,
    "commands": commands.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument(
        "--corpus",
        type=Path,
        default=measure.reference_data() / "corpus/wiki.txt",
        help="a few MB of Chinese, a sentence a line, with a blank line between documents",
    )
    arguments = parser.parse_args()
    if not arguments.corpus.is_file():
        parser.error(f"{arguments.corpus}: no such file. Pass --corpus.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    find_weights(measure.MODEL)  # So that no download is timed.
    for name in arguments.only or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](arguments.corpus, Path(folder))


if __name__ == "__main__":
    main()

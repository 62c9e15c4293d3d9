"""Prints the tables of docs/measurements.md. All of it takes about 25 minutes and 20 GB of disk on two cores."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import commands, data_creation, measure, pretraining
from wwm_tf.checkpoints.locations import find_weights

PARTS = {"data": data_creation.run, "pretraining": pretraining.run, "commands": commands.run}


def main() -> None:
    reference = Path(os.environ.get("WWM_TF_REFERENCE_DATA", "../shared"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument(
        "--corpus",
        type=Path,
        default=reference / "data/corpus/wiki.txt",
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

"""Runs a command, and measures its time and memory."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MODEL = "google-bert/bert-base-chinese"
UNTIMED_STEPS = 2


@dataclasses.dataclass(frozen=True)
class Measurement:
    seconds: float  # Start-up included.
    peak_gigabytes: float  # Resident memory, summed over the process and its children.
    output: str


def python(*arguments: object, **flags: object) -> Measurement:
    command = [sys.executable, *map(str, arguments), *(f"--{name}={value}" for name, value in flags.items())]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(True)]))
            time.sleep(min(0.2, 0.002 + (time.perf_counter() - start) / 100))
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            print(errors.read()[-2000:], file=sys.stderr)
            raise subprocess.CalledProcessError(process.returncode, command)
        return Measurement(seconds, peak / 1e9, output.read())


def wwm_tf(command: str, *arguments: object, **flags: object) -> Measurement:
    return python("-m", "wwm_tf", command, *arguments, **flags)


def training_rate(model: Path, run: Measurement, untimed_steps: int = UNTIMED_STEPS) -> tuple[float, float]:
    """Returns the steady rate in real tokens per second, and the rest of the command's time, including saving."""
    rows = [line.split("\t") for line in (model / "history.tsv").read_text().splitlines()]
    totals, rates = ([float(row[3]) for row in rows if row[2] == name] for name in ("tokens", "tokens_per_second"))
    seconds = [tokens / rate for tokens, rate in zip(totals, rates, strict=True)]
    rate = sum(totals[untimed_steps:]) / sum(seconds[untimed_steps:])
    return rate, run.seconds - sum(totals) / rate


def reference_data() -> Path:
    return Path(os.environ.get("WWM_TF_REFERENCE_DATA", "../shared")) / "data"


def googles_data_script(corpus: Path, records: Path, **flags: object) -> Measurement:
    from wwm_tf.checkpoints.locations import find_vocabulary

    paths = {"input_file": corpus, "output_file": records, "vocab_file": find_vocabulary(MODEL)}
    return python("-m", "official.nlp.data.create_pretraining_data", **paths, **flags)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")

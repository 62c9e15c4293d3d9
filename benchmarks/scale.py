"""Unmasked data creation on a large corpus that does not repeat, and the input pipeline on one core."""

import os
import sys
import time
from pathlib import Path

from benchmarks import measure
from benchmarks.data_creation import enlarge

RUNS = ((100, 2), (1000, 2), (1000, 1))  # Megabytes, and cores.
PIPELINE_SECONDS = 5


def run(corpus: Path, folder: Path) -> None:
    measure.table("Corpus", "Cores", "Time", "MB/s", "Peak memory")
    text, records, cores = folder / "corpus.txt", folder / "records", sorted(os.sched_getaffinity(0))
    flags = {"input_file": text, "vocab_file": measure.MODEL, "dynamic_masking": True, "num_shards": 16}
    try:
        for megabytes, count in RUNS:
            enlarge(corpus, text, megabytes * 10**6)
            os.sched_setaffinity(0, cores[:count])  # The commands inherit it.
            made = measure.wwm_tf("create_pretraining_data", output_file=records, **flags)
            rate, memory = megabytes / made.seconds, made.peak_gigabytes
            measure.row(f"{megabytes:,} MB", count, f"{made.seconds:.1f} s", f"{rate:.1f}", f"{memory:.2f} GB")
        os.sched_setaffinity(0, cores)
        enlarge(corpus, text, 100 * 10**6)
        measure.wwm_tf("create_pretraining_data", output_file=folder / "packed", pack=True, max_seq_length=512, **flags)
        os.sched_setaffinity(0, cores[:1])
        measure.table("Records", "Batch", "First batch", "Real tokens/s on one core")
        for name, path, batch_size in (
            ("1,000 MB of text, length 128", records, 2560),
            ("100 MB, 512, packed", folder / "packed", 384),
        ):
            measure.row(name, batch_size, *measure.python("-m", "benchmarks.scale", path, batch_size).output.split(";"))
    finally:
        os.sched_setaffinity(0, cores)


def _time_pipeline(path: str, batch_size: int) -> None:
    """Starts in the middle of the first pass, as after resuming. Reading, shuffling, parsing and masking all count."""
    from wwm_tf import startup

    startup.import_tensorflow()
    import tensorflow as tf

    from wwm_tf.pretraining import inputs
    from wwm_tf.pretraining.records import batches, record_files

    started = time.perf_counter()
    records = record_files.RecordSet.open(record_files.find(path))
    masking, step = inputs.masking_for(records, inputs.vocabulary_of(records)), len(records) // batch_size // 2
    dataset = iter(batches.training_batches(records, masking, batch_size, 0, step, tf.distribute.InputContext()))
    next(dataset)
    ready, tokens = time.perf_counter(), 0
    while (seconds := time.perf_counter() - ready) < PIPELINE_SECONDS:
        tokens += int(next(dataset)["input_mask"].numpy().sum())
    print(f"{ready - started:.1f} s;{tokens / seconds / 1e6:.1f} M", end="")


if __name__ == "__main__":
    _time_pipeline(sys.argv[1], int(sys.argv[2]))

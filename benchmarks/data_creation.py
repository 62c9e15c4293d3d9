"""Data creation with default flags, beside Google's script."""

import random
from pathlib import Path

from benchmarks import measure

SIZES_IN_MEGABYTES = (0.1, 40)  # Google's script holds every example in memory. scale.py goes further.


def run(corpus: Path, folder: Path) -> None:
    measure.table("Corpus", "wwm_tf", "Peak memory", "Google's script", "Peak memory", "Speed-up")
    text, records = folder / "corpus.txt", folder / "records.tfrecord"
    for megabytes in SIZES_IN_MEGABYTES:
        enlarge(corpus, text, int(megabytes * 1e6))
        ours = measure.wwm_tf("create_pretraining_data", input_file=text, output_file=records, vocab_file=measure.MODEL)
        records.unlink()
        google = measure.googles_data_script(text, records)
        records.unlink()
        cells = [cell for run in (ours, google) for cell in (f"{run.seconds:.1f} s", f"{run.peak_gigabytes:.2f} GB")]
        measure.row(f"{megabytes} MB", *cells, f"{google.seconds / ours.seconds:.1f}x")


def enlarge(source: Path, destination: Path, size: int) -> None:
    """Writes `size` bytes of text that does not repeat, or cleaning would remove most of it.

    The documents are as long as the source's. Each line is the start, the middle and the end of three random lines.
    """
    documents = [block.split("\n") for block in source.read_text("utf-8").strip().split("\n\n")]
    lines, generator = [line for document in documents for line in document], random.Random(0)
    thirds = [[line[len(line) * n // 3 : len(line) * (n + 1) // 3].encode() for line in lines] for n in range(3)]
    with destination.open("wb") as stream:
        while stream.tell() < size:
            count = len(generator.choice(documents))
            pieces = zip(*(generator.choices(third, k=count) for third in thirds), strict=True)
            stream.write(b"\n".join(map(b"".join, pieces)) + b"\n\n")

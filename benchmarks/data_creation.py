"""Data creation with default flags, beside Google's script."""

from pathlib import Path

from benchmarks import measure

SIZES_IN_MEGABYTES = (0.1, 40)  # Google's script holds every example in memory. scale.py goes further.


def run(corpus: Path, folder: Path) -> None:
    measure.table("Corpus", "wwm_tf", "Peak memory", "Google's script", "Peak memory", "Speed-up")
    text, records = folder / "corpus.txt", folder / "records.tfrecord"
    for megabytes in SIZES_IN_MEGABYTES:
        repeat(corpus, text, int(megabytes * 1e6))
        ours = measure.wwm_tf("create_pretraining_data", input_file=text, output_file=records, vocab_file=measure.MODEL)
        records.unlink()
        google = measure.googles_data_script(text, records)
        records.unlink()
        cells = [cell for run in (ours, google) for cell in (f"{run.seconds:.1f} s", f"{run.peak_gigabytes:.2f} GB")]
        measure.row(f"{megabytes} MB", *cells, f"{google.seconds / ours.seconds:.1f}x")


def repeat(source: Path, destination: Path, size: int) -> None:
    content = source.read_bytes().rstrip() + b"\n\n"
    with destination.open("wb") as stream:
        for _ in range(size // len(content)):
            stream.write(content)
        stream.write(content[: size % len(content)].rpartition(b"\n")[0])

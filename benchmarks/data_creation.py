"""Data creation with default flags, beside Google's script."""

from pathlib import Path

from benchmarks import measure

SIZES_IN_MEGABYTES = (0.1, 40, 400)
LARGEST_FOR_GOOGLE = 40  # Its script holds every example in memory.


def run(corpus: Path, folder: Path) -> None:
    measure.table("Corpus", "wwm_tf", "Peak memory", "Google's script", "Peak memory", "Speed-up")
    text, records = folder / "corpus.txt", folder / "records.tfrecord"
    for megabytes in SIZES_IN_MEGABYTES:
        repeat(corpus, text, int(megabytes * 1e6))
        ours = measure.wwm_tf("create_pretraining_data", input_file=text, output_file=records, vocab_file=measure.MODEL)
        records.unlink()
        theirs = ["not run", "", ""]
        if megabytes <= LARGEST_FOR_GOOGLE:
            google = measure.googles_data_script(text, records)
            records.unlink()
            theirs = [
                f"{google.seconds:.1f} s",
                f"{google.peak_gigabytes:.2f} GB",
                f"{google.seconds / ours.seconds:.1f}x",
            ]
        measure.row(f"{megabytes} MB", f"{ours.seconds:.1f} s", f"{ours.peak_gigabytes:.2f} GB", *theirs)


def repeat(source: Path, destination: Path, size: int) -> None:
    content = source.read_bytes().rstrip() + b"\n\n"
    with destination.open("wb") as stream:
        for _ in range(size // len(content)):
            stream.write(content)
        stream.write(content[: size % len(content)].rpartition(b"\n")[0])

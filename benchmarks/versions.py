"""Times this checkout on two versions of TensorFlow, which take turns so that drift affects them alike."""

import argparse
import contextlib
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import measure
from wwm_tf import startup

BATCH_SIZE, TURNS = 8, 6
WORK = ("training, float32", "training, bfloat16", "embed, float32")


def training(records_file: str, precision: str) -> Callable[[], float]:
    """Returns a function that takes one step of BERT-base, always on the same batch, and returns its tokens."""
    import tensorflow as tf

    from wwm_tf.modeling import weights
    from wwm_tf.modeling.config import BertConfig
    from wwm_tf.pretraining.objective import PretrainingObjective
    from wwm_tf.pretraining.records import batches
    from wwm_tf.pretraining.records.record_files import RecordSet
    from wwm_tf.runtime import connection
    from wwm_tf.runtime.options import DeviceOptions
    from wwm_tf.training.optimizers import BertOptimizer, Schedule
    from wwm_tf.training.trainer import Trainer

    config = BertConfig(21128, type_vocab_size=2)
    devices = connection.connect(DeviceOptions(precision=precision))
    dataset = batches.training_batches(
        RecordSet.open([records_file]), None, BATCH_SIZE, 0, 0, tf.distribute.InputContext()
    )
    with devices.strategy.scope():
        objective = PretrainingObjective(config, True, devices.execution)
        weights.randomize(objective.model, 0, config.initializer_range)
        optimizer = BertOptimizer("lamb", Schedule(1e-4, 0, 10**6), objective.model.trainable_variables)
        trainer = Trainer(
            objective, optimizer, dataset.take(1).cache().repeat(), devices.accumulation(config, 128), 0, devices
        )
    return lambda: trainer.train(1)["tokens"]


def embedding(corpus: Path) -> Callable[[], float]:
    import wwm_tf

    model = wwm_tf.load(measure.MODEL)
    with corpus.open(encoding="utf-8") as lines:
        texts = list(itertools.islice(filter(str.strip, lines), 64))
    tokens = sum(len(model.tokenizer.tokenize(text)) + 2 for text in texts)

    def embed() -> float:
        model.embed(texts)
        return tokens

    return embed


def serve(work: str, records_file: str, corpus: Path) -> None:
    """Does the work once for each line of standard input, and prints its tokens and seconds."""
    startup.import_tensorflow()
    do = embedding(corpus) if work.startswith("embed") else training(records_file, work.split()[-1])
    for _ in sys.stdin:
        started = time.perf_counter()
        print(do(), time.perf_counter() - started, flush=True)


def compare(pythons: list[str], work: str, records: Path, corpus: Path) -> list[float]:
    """Returns each Python's tokens a second."""
    arguments = ["-m", __spec__.name, "-", f"--corpus={corpus}", "--serve", work, str(records)]
    turns: list[list[tuple[float, ...]]] = [[] for _ in pythons]
    with contextlib.ExitStack() as cleanup:
        processes = [
            cleanup.enter_context(
                subprocess.Popen([python, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            for python in pythons
        ]
        for _ in range(measure.UNTIMED_STEPS + TURNS):
            for process, own in zip(processes, turns, strict=True):
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                own.append(tuple(map(float, process.stdout.readline().split())))
    totals = ([*map(sum, zip(*own[measure.UNTIMED_STEPS :], strict=True))] for own in turns)
    return [tokens / seconds for tokens, seconds in totals]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other_python", help="the Python of an environment with the other version")
    parser.add_argument("--corpus", type=Path, default=measure.reference_data() / "corpus/wiki.txt")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.serve:
        serve(given.serve[0], given.serve[1], given.corpus)
        return
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records")
        flags = {"input_file": given.corpus, "vocab_file": measure.MODEL, "output_file": records, "dupe_factor": 1}
        measure.wwm_tf("create_pretraining_data", **flags)
        measure.table("Work", "Other, tokens/s", "This, tokens/s", "Ratio")
        for work in WORK:
            other, this = compare([given.other_python, sys.executable], work, records, given.corpus)
            measure.row(work, f"{other:.0f}", f"{this:.0f}", f"{this / other:.2f}x")


if __name__ == "__main__":
    main()

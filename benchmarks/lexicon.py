"""What each lexicon encoder adds to a step of BERT-base, and what batching gains for the Lattice LSTM.

The machine's speed drifts by more than an encoder adds. So the models share one process, and take their steps in turn.
"""

import collections
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks import measure
from wwm_tf import catalog, startup
from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS

Turn = Callable[[], float]  # Trains on the next sentences, and returns their number of tokens.

LENGTH = 256


def run(corpus: Path, folder: Path) -> None:
    startup.import_tensorflow()
    rates = _rates({f"Batch {size}": _turn("lattice", None, size, 32, 30) for size in (1, 32)}, 30)
    measure.table("Lattice LSTM", "Tokens/s", "Speed-up")
    for name, rate in rates.items():
        measure.row(name, f"{rate:,.0f}", f"{rate / rates['Batch 1']:.1f}x")

    bert = Description.read(measure.MODEL, locations.find_weights(measure.MODEL))
    encoders = {"CRF alone": None} | {f"`{encoder}`": encoder for encoder in LEXICON_ENCODERS}
    rates = _rates({name: _turn(encoder, bert, 16, 16, 8) for name, encoder in encoders.items()}, 8)
    measure.table("Over BERT-base", "Tokens/s", "A step takes")
    for name, rate in rates.items():
        measure.row(name, f"{rate:.0f}", f"{rates['CRF alone'] / rate:.2f}x")


def _rates(models: Mapping[str, Turn], turns: int) -> dict[str, float]:
    """Each model goes through the same sentences twice. The first pass, which traces and compiles, is not timed."""
    seconds: dict[str, float] = collections.defaultdict(float)
    tokens: dict[str, float] = collections.defaultdict(float)
    for number in range(2 * turns):
        for name, turn in models.items():
            started, count = time.perf_counter(), turn()
            if number >= turns:
                seconds[name] += time.perf_counter() - started
                tokens[name] += count
    return {name: tokens[name] / seconds[name] for name in models}


def _turn(encoder: str | None, bert: Description | None, batch_size: int, sentences: int, turns: int) -> Turn:
    """Builds the trainer of run_ner.py, on the Resume data set. Each turn trains on this many `sentences`."""
    import tensorflow as tf

    from wwm_tf.modeling import weights
    from wwm_tf.runtime import shuffling
    from wwm_tf.runtime.devices import Devices
    from wwm_tf.training.optimizers import BertOptimizer, Schedule
    from wwm_tf.training.trainer import Trainer

    task, devices = catalog.tasks()["tagging"], Devices(tf.distribute.get_strategy(), "CPU")
    file = str(measure.reference_data() / "resume_ner/train.char.bmes")
    data = task.files(task.options(output_dir="unused", train_file=file, lexicon_encoder=encoder))
    examples = data.read(DataFile(file), None, needs_labels=True)
    description = data.with_new_head(examples, bert or data.model_from_scratch(examples))
    description = description.with_settings(max_seq_length=LENGTH)
    model = task.model(description, devices.execution)
    weights.randomize(model, 0, description.config.initializer_range)
    optimizer = BertOptimizer("adamw", Schedule(1e-5, 0, 10**6), model.trainable_variables)
    steps, (rows, _) = sentences // batch_size, task.processor(description, None).encode(examples, for_training=True)
    batches = shuffling.training_batches(rows, batch_size, 0, 0, tf.distribute.InputContext())
    accumulation = devices.accumulation(description.config, LENGTH)
    trainer = Trainer(model, optimizer, batches.take(steps * turns).repeat(), accumulation, 0, devices)
    return lambda: trainer.train(steps)["tokens"]

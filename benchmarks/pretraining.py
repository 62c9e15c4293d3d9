"""Pre-training BERT-base on records that Google's script wrote, beside Model Garden and transformers."""

import json
import math
import os
import shutil
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import UNTIMED_STEPS

PEER_TIMED_STEPS = 3  # A padded step always takes the same time.
# Length, our batch, our steps, and the peers' batch. They already take over 11 GB at 8 x 512.
CASES = ((128, 32, 16, 32), (512, 32, 8, 8), (512, 8, 32, 8))


def run(corpus: Path, folder: Path, precision: str = "float32") -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # For Model Garden too.
    measure.table("Length", "Trainer", "Batch", "Real tokens/s", "Against Model Garden", "Start-up", "Peak memory")
    peer_rates: dict[int, float] = {}
    for length, batch_size, steps, peer_batch_size in CASES:
        records, slots = folder / f"google{length}.tfrecord", math.ceil(0.15 * length)
        if length not in peer_rates:
            measure.googles_data_script(
                corpus, records, max_seq_length=length, max_predictions_per_seq=slots, dupe_factor=1
            )
            tokens_a_step = peer_batch_size * _mean_length(records)
            for peer in ("model_garden", "transformers"):
                sizes = (peer_batch_size, length, slots, UNTIMED_STEPS, PEER_TIMED_STEPS)
                result = measure.python("-m", "benchmarks.peer_training", peer, records, *sizes, precision=precision)
                timing = json.loads(result.output)
                rate = tokens_a_step / timing["step_seconds"]
                peer_rates.setdefault(length, rate)
                startup = timing["first_step_seconds"] - timing["step_seconds"]
                _report(length, peer, peer_batch_size, rate, peer_rates[length], startup, result)
        rate, startup, result = _ours(records, folder / "model", batch_size, steps, precision)
        _report(length, "wwm_tf", batch_size, rate, peer_rates[length], startup, result)


def _ours(
    records: Path, model: Path, batch_size: int, steps: int, precision: str
) -> tuple[float, float, measure.Measurement]:
    flags = {"input_file": records, "init_checkpoint": measure.MODEL, "output_dir": model, "precision": precision}
    result = measure.wwm_tf(
        "run_pretraining", "--do_train", train_batch_size=batch_size, num_train_steps=steps, **flags
    )
    rate, startup = measure.training_rate(model, result, steps // 2)  # Kernels for new shapes are start-up.
    shutil.rmtree(model)
    return rate, startup, result


def _mean_length(records: Path) -> float:
    import tensorflow as tf

    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(str(records)).as_numpy_iterator())
    lengths = [sum(example.features.feature["input_mask"].int64_list.value) for example in examples]
    return sum(lengths) / len(lengths)


def _report(
    length: int, name: str, batch_size: int, rate: float, baseline: float, startup: float, result: measure.Measurement
) -> None:
    memory = f"{result.peak_gigabytes:.1f} GB"
    measure.row(length, name, batch_size, f"{rate:.0f}", f"{rate / baseline:.2f}x", f"{startup:.0f} s", memory)

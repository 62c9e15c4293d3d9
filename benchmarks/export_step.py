"""Writes the pre-training step that TensorFlow hands to XLA, for a GPU machine that has JAX but no TensorFlow."""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np

from wwm_tf import startup


def export(records_file: str, recipe: str, batch_size: int, micro_batches: int | None, folder: Path) -> None:
    """Writes the step of one GPU with default flags. Its arguments are the batch's features, then the variables."""
    startup.import_tensorflow()
    import tensorflow as tf

    from wwm_tf.modeling import weights
    from wwm_tf.modeling.config import BertConfig
    from wwm_tf.modeling.execution import Execution
    from wwm_tf.pretraining.objective import PretrainingObjective
    from wwm_tf.pretraining.recipes import RECIPES
    from wwm_tf.pretraining.records import batches
    from wwm_tf.pretraining.records.record_files import RecordSet
    from wwm_tf.runtime import connection
    from wwm_tf.runtime.devices import Devices
    from wwm_tf.training.optimizers import BertOptimizer, Schedule
    from wwm_tf.training.run import BYTES_PER_PARAMETER
    from wwm_tf.training.trainer import Trainer

    connection.prepare_devices()
    records, settings = RecordSet.open([records_file]), RECIPES[recipe]
    config = BertConfig.from_dict({"vocab_size": 21128, "type_vocab_size": 2, **(settings.new_model or {})})
    devices = Devices(tf.distribute.get_strategy(), "GPU", Execution(True, "bfloat16"))
    objective = PretrainingObjective(config, records.format.next_sentence, devices.execution)
    optimizer = BertOptimizer(settings.optimizer, Schedule(1e-4, 0, 10**6), objective.model.trainable_variables)
    length = records.format.max_seq_length
    accumulation = devices.accumulation(config, length, micro_batches)
    dataset = batches.training_batches(records, None, batch_size, 0, 0, tf.distribute.InputContext())
    trainer = Trainer(objective, optimizer, dataset, accumulation, 0, devices)
    batch, step = next(iter(dataset)), devices.compiled(trainer.replica_step)

    folder.mkdir(parents=True, exist_ok=True)
    program = step.experimental_get_compiler_ir(batch)(stage="stablehlo")  # type: ignore[attr-defined]
    (folder / "step.mlir.gz").write_bytes(gzip.compress(program.encode()))
    np.savez_compressed(folder / "batch.npz", **{name: tensor.numpy() for name, tensor in batch.items()})
    names = {
        id(variable.handle): name for name, variable in (weights.by_name(objective.model) | optimizer.state()).items()
    }
    captured = step.get_concrete_function(batch).captured_inputs  # type: ignore[attr-defined]
    rows = accumulation.rows_per_micro_batch(batch_size, length)
    estimate = objective.model.count_params() * BYTES_PER_PARAMETER
    estimate += rows * length * devices.bytes_per_position(config, length)
    facts = {
        "arguments": [*sorted(batch), *(names.get(id(handle), "totals") for handle in captured)],
        "config": config.to_transformers_dict(),
        "rows_per_micro_batch": rows,
        "estimated_gigabytes": estimate / 1e9,
    }
    (folder / "step.json").write_text(json.dumps(facts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="masked records, made with the recipe")
    parser.add_argument("recipe")
    parser.add_argument("batch_size", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gradient_accumulation_steps", type=int)
    given = parser.parse_args()
    export(given.records, given.recipe, given.batch_size, given.gradient_accumulation_steps, given.folder)


if __name__ == "__main__":
    main()

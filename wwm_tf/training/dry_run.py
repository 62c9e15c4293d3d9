"""Builds a run's step without running it, and says what it would take."""

import logging
import math
import os
import time

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime import memory
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.trainer import Trainer

_log = logging.getLogger(__name__)


def check_writable(folder: str) -> None:
    if files.is_remote(folder):  # A bucket tells only when it is tried.
        with files.gfile().GFile(probe := os.path.join(folder, ".wwm_tf-dry_run"), "w") as stream:
            stream.write("\n")
        files.remove(probe)
        return
    nearest = os.path.abspath(folder)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise UserError(f"{folder}: cannot be written, because {nearest} is no folder that you may write to.")


def report(
    trainer: Trainer,
    batch: Batch,
    model: tf.Module,
    description: Description,
    accumulation: Accumulation,
    devices: Devices,
) -> None:
    """`batch` is one replica's."""
    started = time.perf_counter()
    compiles = devices.execution.static_shapes and devices.has_xla
    step = tf.function(trainer.replica_step, jit_compile=compiles, autograph=False)
    if compiles:
        step.experimental_get_compiler_ir(batch)(stage="hlo")  # What follows this stage depends on the device.
    else:
        step.get_concrete_function(batch)
    seconds = time.perf_counter() - started
    outcome = "compiles for XLA" if compiles else "is traced"
    if not devices.has_xla:
        outcome += ", and only the TPU can compile it"

    rows, *group, length = batch["input_mask"].shape
    micro_batch = accumulation.rows_per_micro_batch(rows, math.prod(group) * length) * math.prod(group)
    parameters = sum(math.prod(variable.shape) for variable in model.weights)
    weights = memory.weight_bytes(parameters) / 1e9
    activations = micro_batch * length * memory.bytes_per_position(description.config, length, devices.execution) / 1e9
    _log.info(
        f"{parameters:,} parameters. "
        f"Each device takes {rows * math.prod(group):,} rows a step, {micro_batch:,} at a time.\n"
        f"Estimated memory a device: {weights + activations:.1f} GB ({weights:.1f} for weights, gradients and the "
        f"optimizer; {activations:.1f} for activations).\n"
        f"The step {outcome} ({seconds:.0f} s). This was a dry run: nothing was trained or saved."
    )

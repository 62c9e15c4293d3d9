"""Trains any objective in an output folder, from its starting point or from where it stopped. Also does dry runs."""

import dataclasses
import functools
import logging
import math
import os
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.modeling import weights
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.loop import Evaluation, TrainingLoop
from wwm_tf.training.objective import CoupledObjective, Objective
from wwm_tf.training.optimizers import BertOptimizer, Schedule
from wwm_tf.training.options import TrainingOptions
from wwm_tf.training.output_folder import NO_TEACHER, OutputFolder
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.training.trainer import Trainer

# It takes the batch size, the seed, the first step and the worker, and returns that worker's endless batches.
Batches = Callable[[int, int, int, tf.distribute.InputContext], tf.data.Dataset]

BYTES_PER_PARAMETER = 4 * 5  # In float32: the weight, two running means, its gradient, and the sum of the gradients.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    objective: Objective
    description: Description  # The description of the model to train.
    batches: Batches
    batch_size: int
    optimizer: str
    schedule: Schedule
    identity: Mapping[str, Any]  # The actual value of each flag that has a default or names a file.
    length_flag: str  # The flag that makes the run longer.
    warmup_flag: str
    stale_files: Sequence[str]  # The paths of results that further training would make out of date.
    evaluation: Evaluation | None = None
    rate_multipliers: Mapping[str, float] = dataclasses.field(default_factory=dict)  # By the variables' scope.
    is_trained: Callable[[str], bool] = bool  # Takes a weight's name. A frozen weight has no optimizer state.
    unsaved_scopes: tuple[str, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # They go into run.json.
    extra_files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)  # File names and their contents.


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    options: TrainingOptions
    folder: OutputFolder
    devices: Devices

    def train(self, plan: TrainingPlan, start: StartingPoint) -> tuple[int, dict[str, float] | None]:
        """Returns the last step, and its evaluation if this call made one. Call it in the strategy's scope."""
        options, model, total = self.options, plan.objective.model, plan.schedule.total_steps
        self.devices.check_batch_size(plan.batch_size, "train_batch_size")
        identity = {
            **options.identity,
            "init_checkpoint": start.fingerprint,
            "optimizer": plan.optimizer,
            "random_seed": options.random_seed,  # Each of several runs has its own.
            "train_batch_size": plan.batch_size,
            **plan.identity,
        }
        self.folder.check_same_run(plan.description, {"teacher": NO_TEACHER} | identity)
        if start.is_from_output_dir:
            self._check_schedule(plan, start.step)
        scales_loss = self.devices.execution.precision == "float16"
        trained = [variable for variable in model.trainable_variables if plan.is_trained(weights.name_of(variable))]
        optimizer = BertOptimizer(plan.optimizer, plan.schedule, trained, plan.rate_multipliers, scales_loss)
        start.restore_for_training(model, optimizer, options.random_seed, plan.description.settings.head)
        variables = weights.by_name(model) | optimizer.state()
        self._check_workers_agree(plan, identity)
        self.devices.share(variables.values())
        step = int(optimizer.iterations.numpy())
        batches = functools.partial(plan.batches, plan.batch_size, options.random_seed, step)
        if options.dry_run:
            _check_writable(self.folder.path)
            dataset = batches(tf.distribute.InputContext(num_replicas_in_sync=self.devices.replicas))
            _report_dry_run(self._trainer(plan, optimizer, dataset), plan.description)
            return step, None
        is_regular_save = step == total or step % options.save_checkpoints_steps == 0
        evaluates = bool(plan.evaluation and plan.evaluation.is_missing(step, is_regular_save, self.folder))
        evaluates = bool(self.devices.from_chief(int(evaluates)))
        if step >= total:
            _log.info(f"Nothing is left to do: the run is at step {step}. A larger --{plan.length_flag} continues it.")
            if not evaluates:
                return step, None
        trainer = self._trainer(plan, optimizer, self.devices.strategy.distribute_datasets_from_function(batches))
        saved = {name: variable for name, variable in variables.items() if not name.startswith(plan.unsaved_scopes)}
        # If no run has used the folder, files with these names belong to someone else.
        stale_files = plan.stale_files if start.is_from_output_dir or self.folder.read_run() else ()
        loop = TrainingLoop(trainer, saved, self.folder, plan.schedule, options, plan.evaluation, stale_files)
        with self.folder.claimed(plan.description, self._record(plan, identity, start), plan.extra_files):
            return max(step, total), loop.run(step, evaluates)

    def _check_schedule(self, plan: TrainingPlan, step: int) -> None:
        """A run may get another number of steps if some are then left to do. Only then may its warm-up change."""
        wanted, earlier = plan.schedule, self.folder.read_run().get("schedule", {})
        is_same_length = earlier.get("total_steps", wanted.total_steps) == wanted.total_steps
        if step > wanted.total_steps or (step == wanted.total_steps and not is_same_length):
            raise self.folder.refusal(
                f"holds a run that has done {step:,} of {earlier.get('total_steps', step):,} steps, but "
                f"--{plan.length_flag} now gives only {wanted.total_steps:,}"
            )
        if is_same_length and (warmup := earlier.get("warmup_steps")) not in (None, wanted.warmup_steps):
            raise self.folder.refusal(
                f"holds a run with {warmup:,} steps of warm-up, but --{plan.warmup_flag} now gives "
                f"{wanted.warmup_steps:,}"
            )

    def _record(self, plan: TrainingPlan, identity: Mapping[str, Any], start: StartingPoint) -> dict[str, Any]:
        earlier = self.folder.read_run() if start.is_from_output_dir else {}
        schedule = dataclasses.asdict(plan.schedule)
        if earlier.get("schedule") not in (None, schedule):
            _log.info("The schedule has changed; until now it was %s.", earlier["schedule"])
        notes = {"base_model": start.description.provenance.base_model, **earlier, **plan.notes}
        return {**notes, "identity": {**identity, **earlier.get("identity", {})}, "schedule": schedule}

    def _check_workers_agree(self, plan: TrainingPlan, identity: Mapping[str, Any]) -> None:
        """Refuses workers that differ. They would wait for each other forever, or add gradients of different data."""
        options = self.options
        pace = (options.gradient_accumulation_steps, options.save_checkpoints_steps, options.iterations_per_loop)
        shared = ({**identity, "init_checkpoint": None}, plan.description.config, plan.schedule, pace)
        digest = zlib.crc32(repr((shared, self.devices.execution, bool(plan.evaluation))).encode())
        if self.devices.sum_over_workers(int(digest != self.devices.from_chief(digest))):
            raise UserError("The workers differ in their data, their model or their flags. Give each the same.")

    def _trainer(self, plan: TrainingPlan, optimizer: BertOptimizer, dataset: Any) -> Trainer:
        config, length = plan.description.config, plan.description.settings.max_seq_length
        assert length
        is_coupled = isinstance(plan.objective, CoupledObjective)
        devices = self.devices.for_model(plan.description)
        accumulation = devices.accumulation(config, length, self.options.gradient_accumulation_steps, is_coupled)
        return Trainer(plan.objective, optimizer, dataset, accumulation, self.options.random_seed, self.devices)


def _check_writable(folder: str) -> None:
    if files.is_remote(folder):  # The only way to find out about a bucket is to try.
        with files.gfile().GFile(probe := os.path.join(folder, ".wwm_tf-dry_run"), "w") as stream:
            stream.write("\n")
        files.remove(probe)
        return
    nearest = os.path.abspath(folder)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise UserError(f"{folder}: cannot be written, because {nearest} is not a folder that you may write to.")


def _report_dry_run(trainer: Trainer, description: Description) -> None:
    """Builds one replica's step without running it, and logs what it would need."""
    batch, devices, started = next(iter(trainer.batches)), trainer.devices, time.perf_counter()
    compiles = devices.execution.static_shapes and devices.has_xla
    step = tf.function(trainer.replica_step, jit_compile=compiles, autograph=False)
    if compiles:
        step.experimental_get_compiler_ir(batch)(stage="hlo")  # The later stages depend on the device.
        outcome = "compiles for XLA"
    else:
        step.get_concrete_function(batch)
        outcome = "is traced" if devices.has_xla else "is traced, and only the TPU can compile it"
    examples, *group, length = batch["input_mask"].shape
    group_size, parameters = math.prod(group), sum(math.prod(item.shape) for item in trainer.objective.model.weights)
    rows = trainer.accumulation.rows_per_micro_batch(examples, group_size * length) * group_size
    state = parameters * BYTES_PER_PARAMETER / 1e9
    activations = rows * length * devices.bytes_per_position(description.config, length) / 1e9
    _log.info(
        f"{parameters:,} parameters. Each device takes {examples * group_size:,} rows a step, {rows:,} at a time.\n"
        f"Estimated memory per device: {state + activations:.1f} GB ({state:.1f} for weights, gradients and the "
        f"optimizer; {activations:.1f} for activations).\n"
        f"The step {outcome} ({time.perf_counter() - started:.0f} s). This was a dry run: nothing was trained or saved."
    )

"""Trains any task in an output folder: from its starting point, or from where it stopped."""

import dataclasses
import functools
import logging
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling import weights
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.training import dry_run
from wwm_tf.training.loop import Evaluation, TrainingLoop
from wwm_tf.training.objective import Objective
from wwm_tf.training.optimizers import BertOptimizer, Schedule
from wwm_tf.training.options import TrainingOptions
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.training.trainer import Trainer

# The batch size, the seed, the first step and the worker -> that worker's endless batches.
Batches = Callable[[int, int, int, tf.distribute.InputContext], tf.data.Dataset]

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    objective: Objective
    description: Description  # Of the model that is to be trained.
    batches: Batches
    batch_size: int
    optimizer: str
    schedule: Schedule
    identity: Mapping[str, Any]  # By flag, what the task's defaults and files come to. It overrides the options'.
    length_flag: str  # The flag that makes the run longer.
    warmup_flag: str
    stale_files: Sequence[str]  # The paths of results that further training would make out of date.
    evaluation: Evaluation | None = None
    rate_multipliers: Mapping[str, float] = dataclasses.field(default_factory=dict)  # By scope.
    is_trained: Callable[[str], bool] = bool  # By name. The other weights stay as they are, and have no moments.
    unsaved_scopes: tuple[str, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # For run.json.
    extra_files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)  # For the folder, by name.


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    options: TrainingOptions
    folder: OutputFolder
    devices: Devices

    def train(self, plan: TrainingPlan, start: StartingPoint) -> tuple[int, dict[str, float] | None]:
        """Call it in the strategy's scope. Returns the last step, and its evaluation if this call made one."""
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
        self.folder.check_same_run(plan.description, identity)
        if start.is_own:
            self._check_schedule(plan, start.step)
        scales_loss = self.devices.execution.precision == "float16"
        trained = [variable for variable in model.trainable_variables if plan.is_trained(weights.name_of(variable))]
        optimizer = BertOptimizer(plan.optimizer, plan.schedule, trained, plan.rate_multipliers, scales_loss)
        start.restore_for_training(model, optimizer, options.random_seed, plan.description.settings.head)
        variables = weights.by_name(model) | optimizer.state()
        self._check_workers_agree(plan, identity)
        self.devices.share(variables.values())
        step = int(optimizer.iterations.numpy())
        if options.dry_run:
            self._dry_run(plan, optimizer, step)
            return step, None
        is_regular_save = step == total or step % options.save_checkpoints_steps == 0
        is_owed = bool(plan.evaluation and plan.evaluation.is_owed(step, is_regular_save, self.folder, self.devices))
        if step >= total:
            _log.info(
                "Nothing is left to do: the run is at step %d. A larger --%s continues it.", step, plan.length_flag
            )
            if not is_owed:
                return step, None

        dataset = self.devices.strategy.distribute_datasets_from_function(
            functools.partial(plan.batches, plan.batch_size, options.random_seed, step)
        )
        loop = TrainingLoop(
            Trainer(plan.objective, optimizer, dataset, self._accumulation(plan), options.random_seed, self.devices),
            {name: variable for name, variable in variables.items() if not name.startswith(plan.unsaved_scopes)},
            self.folder,
            plan.schedule,
            save_every=options.save_checkpoints_steps,
            max_steps_a_call=options.iterations_per_loop,
            devices=self.devices,
            evaluation=plan.evaluation,
            # In a folder where no run has been, files of these names are somebody else's.
            stale_files=plan.stale_files if start.is_own or self.folder.read_run() else (),
        )
        with self.folder.claimed(plan.description, self._record(plan, identity, start), plan.extra_files):
            metrics = loop.run(step, is_owed)
        return max(step, total), metrics

    def _check_schedule(self, plan: TrainingPlan, step: int) -> None:
        """A run may get another length if that leaves steps to do. Only then may its warm-up change too."""
        wanted, earlier = plan.schedule, self.folder.read_run().get("schedule", {})
        is_same_length = earlier.get("total_steps", wanted.total_steps) == wanted.total_steps
        if step > wanted.total_steps or (step == wanted.total_steps and not is_same_length):
            raise self.folder.refusal(
                f"holds a run that has done {step:,} of {earlier.get('total_steps', step):,} steps, but "
                f"--{plan.length_flag} now comes to only {wanted.total_steps:,}"
            )
        if is_same_length and (warmup := earlier.get("warmup_steps")) not in (None, wanted.warmup_steps):
            raise self.folder.refusal(
                f"holds a run with {warmup:,} steps of warm-up, but --{plan.warmup_flag} now comes to "
                f"{wanted.warmup_steps:,}"
            )

    def _record(self, plan: TrainingPlan, identity: Mapping[str, Any], start: StartingPoint) -> dict[str, Any]:
        earlier = self.folder.read_run() if start.is_own else {}
        schedule = dataclasses.asdict(plan.schedule)
        if earlier.get("schedule") not in (None, schedule):
            _log.info("The schedule has changed; until now it was %s.", earlier["schedule"])
        return {**earlier, **plan.notes, "identity": {**identity, **earlier.get("identity", {})}, "schedule": schedule}

    def _check_workers_agree(self, plan: TrainingPlan, identity: Mapping[str, Any]) -> None:
        """Workers that differ would wait for each other forever, or add up gradients of different data."""
        options = self.options
        pace = (options.gradient_accumulation_steps, options.save_checkpoints_steps, options.iterations_per_loop)
        shared = ({**identity, "init_checkpoint": None}, plan.description.config, plan.schedule, pace)
        digest = zlib.crc32(repr((shared, self.devices.execution, bool(plan.evaluation))).encode())
        if self.devices.sum_over_workers(int(digest != self.devices.from_chief(digest))):
            raise UserError("The workers differ in their data, their model or their flags. Give each the same.")

    def _accumulation(self, plan: TrainingPlan) -> Accumulation:
        config, length = plan.description.config, plan.description.settings.max_seq_length
        assert length
        return self.devices.accumulation(config, length, self.options.gradient_accumulation_steps)

    def _dry_run(self, plan: TrainingPlan, optimizer: BertOptimizer, step: int) -> None:
        dry_run.check_writable(self.folder.path)
        seed, accumulation = self.options.random_seed, self._accumulation(plan)
        context = tf.distribute.InputContext(num_replicas_in_sync=self.devices.replicas)
        dataset = plan.batches(plan.batch_size, seed, step, context)
        trainer = Trainer(plan.objective, optimizer, dataset, accumulation, seed, self.devices)
        dry_run.report(trainer, next(iter(dataset)), plan.objective.model, plan.description, accumulation, self.devices)

"""Trains any task in an output folder: from its starting point, or from where it stopped."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import weights
from wwm_tf.training.devices import Devices
from wwm_tf.training.loop import Evaluation, TrainingLoop
from wwm_tf.training.optimizers import BertOptimizer, Schedule
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.training.task import Task
from wwm_tf.training.trainer import Trainer

# The batch size, the seed, the first step and the worker -> that worker's endless batches.
Batches = Callable[[int, int, int, tf.distribute.InputContext], tf.data.Dataset]

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingOptions:
    """Each field is the flag of the same name."""

    optimizer: str
    gradient_accumulation_steps: int | None
    random_seed: int
    save_checkpoints_steps: int
    iterations_per_loop: int


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    task: Task
    description: Description  # Of the model that is to be trained.
    batches: Batches
    batch_size: int
    schedule: Schedule
    identity: Mapping[str, Any]  # The task's own flags that must stay the same for a run to be resumed.
    length_flag: str  # The flag that makes the run longer.
    evaluation: Evaluation | None = None
    rate_multipliers: Mapping[str, float] = dataclasses.field(default_factory=dict)  # By scope.
    unsaved_scopes: tuple[str, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # For run.json.


@dataclasses.dataclass(frozen=True)
class TrainingRun:
    options: TrainingOptions
    folder: OutputFolder
    devices: Devices

    def train(self, plan: TrainingPlan, start: StartingPoint) -> tuple[int, dict[str, float] | None]:
        """Call it in the strategy's scope. Returns the last step, and its evaluation if this call made one."""
        options, model, total = self.options, plan.task.model, plan.schedule.total_steps
        self.devices.check_batch_size(plan.batch_size, "train_batch_size")
        identity = {
            "init_checkpoint": start.fingerprint,
            "optimizer": options.optimizer,
            "random_seed": options.random_seed,
            "train_batch_size": plan.batch_size,
            **plan.identity,
        }
        self.folder.check_same_run(plan.description, identity)
        optimizer = BertOptimizer(options.optimizer, plan.schedule, model.trainable_variables, plan.rate_multipliers)
        start.restore_for_training(model, optimizer, options.random_seed, plan.description.settings.head)
        step = start.step
        if step >= total:
            _log.info(
                "Nothing is left to do: the run is at step %d. A larger --%s continues it.", step, plan.length_flag
            )
            if not (plan.evaluation and plan.evaluation.is_owed(step, self.folder)):
                return step, None

        variables = weights.by_name(model) | optimizer.state()
        loop = TrainingLoop(
            self._trainer(plan, optimizer, step),
            {name: variable for name, variable in variables.items() if not name.startswith(plan.unsaved_scopes)},
            self.folder,
            plan.schedule,
            save_every=options.save_checkpoints_steps,
            max_steps_a_call=options.iterations_per_loop,
            is_on_tpu=self.devices.is_tpu,
            evaluation=plan.evaluation,
        )
        with self.folder.claimed(plan.description, self._record(plan, identity, start)):
            metrics = loop.run(step)
        return max(step, total), metrics

    def _record(self, plan: TrainingPlan, identity: Mapping[str, Any], start: StartingPoint) -> dict[str, Any]:
        earlier = self.folder.read_run() if start.is_own else {}
        schedule = dataclasses.asdict(plan.schedule)
        if earlier.get("schedule") not in (None, schedule):
            _log.info("The schedule has changed; until now it was %s.", earlier["schedule"])
        return {**earlier, **plan.notes, "identity": {**identity, **earlier.get("identity", {})}, "schedule": schedule}

    def _trainer(self, plan: TrainingPlan, optimizer: BertOptimizer, step: int) -> Trainer:
        seed, devices = self.options.random_seed, self.devices
        dataset = devices.strategy.distribute_datasets_from_function(
            functools.partial(plan.batches, plan.batch_size, seed, step)
        )
        accumulation = devices.accumulation(self.options.gradient_accumulation_steps)
        return Trainer(plan.task, optimizer, dataset, accumulation, seed, loops_on_device=devices.is_tpu)

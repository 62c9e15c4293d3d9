"""A pre-training run from start to end: train, evaluate, or both."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.data import batches, record_files, side_file
from wwm_tf.data.masking import Masking
from wwm_tf.data.record_files import RecordFile, RecordSet
from wwm_tf.modeling import weights
from wwm_tf.tasks import pretraining_inputs as inputs
from wwm_tf.tasks.pretraining import PretrainingTask
from wwm_tf.training.devices import Devices
from wwm_tf.training.loop import TrainingLoop
from wwm_tf.training.optimizers import BertOptimizer, Schedule
from wwm_tf.training.output_folder import RUN_FILE, OutputFolder
from wwm_tf.training.starting_point import ModelPaths, StartingPoint
from wwm_tf.training.trainer import Evaluator, Trainer

# LAMB moves each tensor by the rate times its own norm, so it needs a far larger rate than Adam.
# docs/measurements.md has the runs that chose these.
DEFAULT_LEARNING_RATES = {"lamb": 3e-4, "lamb_wwm": 3e-4, "adamw": 2e-5}
WARMUP_SHARE = 0.1

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PretrainingOptions:
    """Each field is the flag of the same name."""

    input_file: str | None
    eval_file: str | None
    do_train: bool
    do_eval: bool
    max_seq_length: int | None
    max_predictions_per_seq: int | None
    optimizer: str
    learning_rate: float | None
    train_batch_size: int
    gradient_accumulation_steps: int | None
    num_train_steps: int | None
    num_warmup_steps: int | None
    random_seed: int
    save_checkpoints_steps: int
    iterations_per_loop: int
    eval_batch_size: int
    max_eval_steps: int


@dataclasses.dataclass(frozen=True)
class PretrainingRun:
    options: PretrainingOptions
    paths: ModelPaths
    folder: OutputFolder
    devices: Devices

    def run(self) -> None:
        options = self.options
        eval_paths = record_files.find(options.eval_file) if options.eval_file else []
        training = None
        if options.input_file and (options.do_train or not eval_paths):
            training = self._open(record_files.find_for_training(options.input_file, eval_paths))
        scored = self._open(eval_paths) if eval_paths else training if options.do_eval else None
        if training and scored and (options.do_train or not all(file.info.is_held_out for file in scored.files)):
            inputs.check_evaluation(training, scored)

        with self.devices.strategy.scope(), contextlib.ExitStack() as reading:
            for records in filter(None, (training, scored)):
                reading.enter_context(records.naming_damaged_files())
            if options.do_train and training:
                step, metrics = self._train(training, scored)
            else:
                assert scored is not None
                step, metrics = self._evaluate_only(scored)
        if metrics:
            results = self.folder.write_results(metrics, step)
            _log.info("%s:\n%s", self.folder.file("eval_results.txt"), results.rstrip())

    def _open(self, paths: list[str]) -> RecordSet:
        counted = {
            fingerprint: side_file.RecordInfo.from_dict(info, self.folder.file(RUN_FILE))
            for fingerprint, info in self.folder.read_run().get("counted", {}).items()
        }
        records = RecordSet.open(paths, counted)
        inputs.check_lengths(records, self.options.max_seq_length, self.options.max_predictions_per_seq)
        return records

    def _evaluate_only(self, records: RecordSet) -> tuple[int, dict[str, float]]:
        start = StartingPoint.for_prediction(self.paths, self.folder)
        description = inputs.trained_on(records, start.description)
        task = PretrainingTask(description.config, records.format.next_sentence, self.devices.is_tpu)
        evaluate = self._evaluation(task, records, description)
        heads = list(names.HEADS) if records.format.next_sentence else [names.MASKED_LM]
        start.restore_for_prediction(task.model, heads)
        return start.step, evaluate()

    def _train(self, records: RecordSet, scored: RecordSet | None) -> tuple[int, dict[str, float] | None]:
        options, has_pairs = self.options, records.format.next_sentence
        self.devices.check_batch_size(options.train_batch_size, "train_batch_size")
        start = StartingPoint.for_training(self.paths, self.folder)
        description = inputs.trained_on(records, start.description)
        inputs.check_fit(records, description)
        masking = inputs.masking_for(records, description.vocabulary)
        identity = self._identity(records, start)
        self.folder.check_same_run(description, identity)
        schedule = self._schedule(records)

        task = PretrainingTask(description.config, has_pairs, self.devices.is_tpu)
        evaluate = self._evaluation(task, scored, description) if scored else None
        optimizer = BertOptimizer(options.optimizer, schedule, task.model.trainable_variables)
        start.restore_for_training(task.model, optimizer, options.random_seed)
        if start.tensors and not start.is_own and not start.description.vocabulary and description.vocabulary:
            _log.warning("%s has no vocabulary, so it is taken to have that of the records.", start.name)
        step, total = start.step, schedule.total_steps
        if step >= total:
            _log.info("Nothing is left to do: the run is at step %d. A larger --num_train_steps continues it.", step)
            return step, evaluate() if evaluate else None

        variables = weights.by_name(task.model) | optimizer.state()
        if not has_pairs and not start.has(names.NEXT_SENTENCE):  # A head that nothing trained is not passed on.
            variables = {name: value for name, value in variables.items() if not name.startswith(names.NEXT_SENTENCE)}
        run = self._run_record(identity, schedule, records.files + (scored.files if scored else []), start.is_own)
        del start  # It may hold a second copy of the weights.
        loop = TrainingLoop(
            self._trainer(task, optimizer, records, masking, step),
            variables,
            self.folder,
            schedule,
            save_every=options.save_checkpoints_steps,
            max_steps_a_call=options.iterations_per_loop,
            is_on_tpu=self.devices.is_tpu,
            evaluate=evaluate if options.eval_file else None,
        )
        with self.folder.claimed(description, run):
            metrics = loop.run(step)
        _log.info("Saved %s.", self.folder.file(f"model.ckpt-{total}"))
        return total, metrics or (evaluate() if evaluate else None)

    def _identity(self, records: RecordSet, start: StartingPoint) -> dict[str, object]:
        """The flags that must stay the same for a run to be resumed."""
        fixed = {name: getattr(self.options, name) for name in ("optimizer", "train_batch_size", "random_seed")}
        return {"input_file": records.fingerprint, "init_checkpoint": start.fingerprint} | fixed

    def _run_record(
        self, identity: dict[str, object], schedule: Schedule, read: list[RecordFile], is_resumed: bool
    ) -> dict[str, object]:
        earlier = self.folder.read_run() if is_resumed else {}
        if earlier.get("schedule") not in (None, dataclasses.asdict(schedule)):
            _log.info("The schedule has changed; until now it was %s.", earlier["schedule"])
        return {
            "identity": earlier.get("identity", identity),
            "schedule": dataclasses.asdict(schedule),
            "counted": {
                file.fingerprint: dataclasses.asdict(file.info) for file in read if not file.info.corpus_digest
            },
        }

    def _trainer(
        self, task: PretrainingTask, optimizer: BertOptimizer, records: RecordSet, masking: Masking | None, step: int
    ) -> Trainer:
        options, devices = self.options, self.devices
        dataset = devices.strategy.distribute_datasets_from_function(
            functools.partial(
                batches.training_batches, records, masking, options.train_batch_size, options.random_seed, step
            )
        )
        accumulation = devices.accumulation(options.gradient_accumulation_steps)
        return Trainer(task, optimizer, dataset, accumulation, options.random_seed, loops_on_device=devices.is_tpu)

    def _schedule(self, records: RecordSet) -> Schedule:
        options, batch_size = self.options, self.options.train_batch_size
        steps = options.num_train_steps or math.ceil(len(records) / batch_size)
        warmup = int(steps * WARMUP_SHARE) if options.num_warmup_steps is None else options.num_warmup_steps
        rate = DEFAULT_LEARNING_RATES[options.optimizer] if options.learning_rate is None else options.learning_rate
        _log.info(
            f"{steps:,} steps of {batch_size} records: {steps * batch_size / len(records):.2f} passes over "
            f"{len(records):,} records of length {records.format.max_seq_length}, on {self.devices}.\n"
            f"Optimizer {options.optimizer}, learning rate {rate:g}, {warmup:,} steps of warm-up."
        )
        return Schedule(rate, warmup, steps)

    def _evaluation(
        self, task: PretrainingTask, records: RecordSet, description: Description
    ) -> Callable[[], dict[str, float]]:
        batch_size = self.options.eval_batch_size
        self.devices.check_batch_size(batch_size, "eval_batch_size")
        inputs.check_fit(records, description)
        count = min(len(records), self.options.max_eval_steps * batch_size)
        if count < len(records):
            _log.info(f"Evaluation reads {count:,} of {len(records):,} records (--max_eval_steps).")
        masking = inputs.masking_for(records, description.vocabulary)
        dataset = self.devices.strategy.distribute_datasets_from_function(
            functools.partial(batches.evaluation_batches, records, masking, batch_size, count)
        )
        evaluator = Evaluator(task, dataset, self.devices.accumulation())
        return functools.partial(evaluator.evaluate, math.ceil(count / batch_size))

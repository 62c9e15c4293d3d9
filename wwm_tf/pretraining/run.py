"""Runs pre-training, its evaluation, or both."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.folder_layout import PRETRAINING_RESULTS, RUN_FILE
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.errors import UserError
from wwm_tf.pretraining import distillation, inputs, recipes
from wwm_tf.pretraining.objective import PretrainingObjective
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.records import batches, metadata, record_files
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.pretraining.start import starting_point, training_hooks
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.imitation import student_options
from wwm_tf.training.loop import Evaluation
from wwm_tf.training.optimizers import Schedule
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.run import TrainingPlan, TrainingRun
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.training.trainer import Evaluator

_EVAL_BATCH_SIZE = 8
# LAMB moves each tensor by the rate times its own norm, so it needs a far larger rate than Adam.
# docs/measurements.md has the experiments that chose these rates.
_DEFAULT_LEARNING_RATES = {"lamb": 3e-4, "lamb_wwm": 3e-4, "adamw": 2e-5, "adamw_corrected": 5e-5}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PretrainingRun:
    options: PretrainingOptions
    folder: OutputFolder
    devices: Devices

    def run(self) -> None:
        options = self.options
        eval_paths = record_files.find(options.eval_file) if options.eval_file else []
        training = None
        if options.input_file and (options.do_train or not eval_paths):
            training = self._open(record_files.find_for_training(options.input_file, eval_paths), is_for_training=True)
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
            self.folder.report(metrics | {"global_step": step})

    def _open(self, paths: list[str], is_for_training: bool = False) -> RecordSet:
        earlier, origin = self.folder.read_run().get("counted", {}), self.folder.file(RUN_FILE)
        counted = {fingerprint: metadata.RecordInfo.of(info, origin) for fingerprint, info in earlier.items()}
        records = RecordSet.open(paths, counted, is_for_training)
        for name in ("max_seq_length", "max_predictions_per_seq"):
            if (given := getattr(self.options, name)) not in (None, actual := getattr(records.format, name)):
                raise UserError(f"--{name}={given}, but {records.name} was made with {actual}. Leave the flag out.")
        return records

    def _evaluate_only(self, records: RecordSet) -> tuple[int, dict[str, float]]:
        self.folder.check_identity(self.options.identity)
        self.folder.check_started_from(self.options.init_checkpoint)
        start = StartingPoint.for_prediction(self.options, self.folder)
        description = inputs.trained_on(records, start.description)
        objective = self._objective(description, records)
        evaluate = self._evaluation(objective, records, description)
        unused_heads = () if records.format.next_sentence else (names.POOLER, names.NEXT_SENTENCE)
        start.restore_for_prediction(objective.model, names.heads().keys() - unused_heads)
        self.devices.share(objective.model.weights)
        return start.step, evaluate()

    def _train(self, records: RecordSet, scored: RecordSet | None) -> tuple[int, dict[str, float] | None]:
        has_pairs = records.format.next_sentence
        inputs.check_recipe(self.options, records)
        teacher = open_model(self.options.teacher, needs_head=False) if self.options.teacher else None
        options = student_options(self.options, teacher.encoder_description) if teacher else self.options
        start = starting_point(options, self.folder, records)
        if teacher and not start.description.vocabulary:
            described = dataclasses.replace(start.description, vocabulary=teacher.declared.vocabulary)
            start = dataclasses.replace(start, description=described)
        # Only a TF1 script leaves checkpoints without a run.json. Its optimizer state tells which optimizer it used.
        found, recipe = None if self.folder.read_run() else start.optimizer, self.options.chosen_recipe
        optimizer = self.options.optimizer or found or (recipe.optimizer if recipe else "lamb")
        description = inputs.trained_on(records, start.description)
        inputs.check_fit(records, description, self.options.recipe)
        masking = inputs.masking_for(records, description.vocabulary)
        if (
            start.tensors
            and not start.is_from_output_dir
            and not start.description.vocabulary
            and description.vocabulary
        ):
            _log.info("%s has no vocabulary, so it is assumed to use that of the records.", start.name)
        objective = self._objective(description, records)
        evaluate = self._evaluation(objective, scored, description) if scored else None
        read = records.files + (scored.files if scored else [])
        counted = {file.fingerprint: file.info.to_dict() for file in read if not file.info.corpus_digest}
        schedule = self._schedule(records, optimizer, is_resumed=start.is_from_output_dir)
        plan = TrainingPlan(
            objective,
            description,
            functools.partial(batches.training_batches, records, masking),
            self.options.batch_size,
            optimizer,
            schedule,
            identity={"input_file": records.fingerprint, "learning_rate": schedule.peak},
            length_flag="num_train_steps",
            warmup_flag="num_warmup_steps",
            stale_files=list(map(self.folder.file, PRETRAINING_RESULTS)),
            evaluation=Evaluation(lambda step: evaluate()) if evaluate and self.options.eval_file else None,
            # A next-sentence head that was never trained is not saved.
            unsaved_scopes=() if has_pairs or start.has(names.NEXT_SENTENCE) else (names.NEXT_SENTENCE,),
            notes={"counted": counted},
        )
        for hooks in training_hooks():
            plan = hooks.adapted(plan, self.options, start)
        if teacher:
            inputs.check_fit(records, inputs.trained_on(records, teacher.encoder_description))
            untrained = self._objective(teacher.encoder_description, records).model
            plan = distillation.adapted(plan, teacher, untrained, options.softmax_temperature)
        step, metrics = TrainingRun(self.options, self.folder, self.devices).train(plan, start)
        if self.options.dry_run:
            return step, None
        if step > start.step and self.devices.is_chief:
            _log.info("Saved %s.", self.folder.file(f"model.ckpt-{step}"))
        return step, metrics or (evaluate() if evaluate else None)

    def _objective(self, description: Description, records: RecordSet) -> PretrainingObjective:
        heads = [variant.extra_head(description.config) for variant in records.format.variants]
        return PretrainingObjective(description.config, records.format.next_sentence, self.devices.execution, heads)

    def _evaluation(
        self, objective: PretrainingObjective, records: RecordSet, description: Description
    ) -> Callable[[], dict[str, float]]:
        replicas = self.devices.replicas
        batch_size = self.options.eval_batch_size or math.ceil(_EVAL_BATCH_SIZE / replicas) * replicas
        self.devices.check_batch_size(batch_size, "eval_batch_size")
        inputs.check_fit(records, description)
        count = min(len(records), self.options.max_eval_steps * batch_size)
        if count < len(records):
            _log.info(f"Evaluation reads {count:,} of {len(records):,} records (--max_eval_steps).")
        masking = inputs.masking_for(records, description.vocabulary)
        dataset = self.devices.strategy.distribute_datasets_from_function(
            functools.partial(batches.evaluation_batches, records, masking, batch_size, count)
        )
        accumulation = self.devices.accumulation(description.config, records.format.max_seq_length)
        evaluator = Evaluator(objective, dataset, accumulation, self.devices)
        return lambda: objective.summarize(evaluator.evaluate(math.ceil(count / batch_size)))

    def _schedule(self, records: RecordSet, optimizer: str, is_resumed: bool) -> Schedule:
        options, batch_size, recipe = self.options, self.options.batch_size, self.options.chosen_recipe
        recipe_steps = recipe.phase(options.phase).steps if recipe else None
        steps = options.num_train_steps or recipe_steps or math.ceil(len(records) / batch_size)
        share = recipe.warmup_share if recipe else recipes.WARMUP_SHARE
        warmup = int(steps * share) if options.num_warmup_steps is None else options.num_warmup_steps
        # A resumed run keeps its earlier learning rate, unless a flag or a recipe sets one.
        earlier = self.folder.read_run().get("schedule", {}).get("peak") if is_resumed else None
        rates = (options.learning_rate, recipe.learning_rate if recipe else earlier, _DEFAULT_LEARNING_RATES[optimizer])
        rate = next(rate for rate in rates if rate is not None)
        examples = batch_size * records.examples / len(records)
        packed = f" (about {examples:,.0f} examples a step)" if records.format.is_packed else ""
        _log.info(
            f"{steps:,} steps of {batch_size} records{packed}: {steps * batch_size / len(records):,.2f} passes over "
            f"{len(records):,} records of length {records.format.max_seq_length}, on {self.devices}.\n"
            f"Optimizer {optimizer}, learning rate {rate:g}, {warmup:,} steps of warm-up."
        )
        return Schedule(rate, warmup, steps)

"""A pre-training run from start to end: train, evaluate, or both."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.io import formats
from wwm_tf.pretraining import inputs
from wwm_tf.pretraining.objective import PretrainingTask, summarize
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.records import batches, metadata, record_files
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.pretraining.start import starting_point
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.folder_layout import PRETRAINING_RESULTS, RUN_FILE
from wwm_tf.training.loop import Evaluation
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.run import TrainingPlan, TrainingRun
from wwm_tf.training.starting_point import ModelPaths, StartingPoint
from wwm_tf.training.trainer import Evaluator

_EVAL_BATCH_SIZE = 8

_log = logging.getLogger(__name__)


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
        counted = {
            fingerprint: formats.build(metadata.RecordInfo, info, self.folder.file(RUN_FILE))
            for fingerprint, info in self.folder.read_run().get("counted", {}).items()
        }
        records = RecordSet.open(paths, counted, is_for_training)
        inputs.check_lengths(records, self.options.max_seq_length, self.options.max_predictions_per_seq)
        return records

    def _evaluate_only(self, records: RecordSet) -> tuple[int, dict[str, float]]:
        self.folder.check_identity(self.options.identity)
        self.folder.check_started_from(self.paths.init_checkpoint)
        start = StartingPoint.for_prediction(self.paths, self.folder)
        description = inputs.trained_on(records, start.description)
        task = self._task(description, records)
        evaluate = self._evaluation(task, records, description)
        heads = list(names.HEADS) if records.format.next_sentence else [names.MASKED_LM, names.REPLACED_WORD]
        start.restore_for_prediction(task.model, heads)
        self.devices.share(task.model.weights)
        return start.step, evaluate()

    def _train(self, records: RecordSet, scored: RecordSet | None) -> tuple[int, dict[str, float] | None]:
        has_pairs = records.format.next_sentence
        self.options.check_records(records)
        start = starting_point(self.options, self.paths, self.folder, records)
        # Only a TF1 script leaves checkpoints with no run.json, and its users never named an optimizer.
        optimizer = self.options.optimizer_name(None if self.folder.read_run() else start.optimizer)
        description = inputs.trained_on(records, start.description)
        inputs.check_fit(records, description)
        masking = inputs.masking_for(records, description.vocabulary)
        if start.tensors and not start.is_own and not start.description.vocabulary and description.vocabulary:
            _log.info("%s has no vocabulary, so it is taken to have that of the records.", start.name)
        task = self._task(description, records)
        is_frozen = self.options.trains_only_the_extension(start)
        evaluate = self._evaluation(task, scored, description) if scored else None
        read = records.files + (scored.files if scored else [])
        counted = {file.fingerprint: dataclasses.asdict(file.info) for file in read if not file.info.corpus_digest}
        earlier_rate = self.folder.read_run().get("schedule", {}).get("peak") if start.is_own else None
        schedule = self.options.schedule(records, optimizer, self.devices, earlier_rate)
        plan = TrainingPlan(
            task,
            description,
            functools.partial(batches.training_batches, records, masking),
            self.options.batch_size,
            optimizer,
            schedule,
            identity={
                "input_file": records.fingerprint,
                "train_extension_only": is_frozen,
                "learning_rate": schedule.peak,
            },
            length_flag="num_train_steps",
            warmup_flag="num_warmup_steps",
            stale_files=list(map(self.folder.file, PRETRAINING_RESULTS)),
            evaluation=Evaluation(lambda step: evaluate()) if evaluate and self.options.eval_file else None,
            is_trained=lambda name: not is_frozen or name.startswith("cls/") or bool(names.EXBERT_PARTS.search(name)),
            # A head that nothing trained is not passed on.
            unsaved_scopes=() if has_pairs or start.has(names.NEXT_SENTENCE) else (names.NEXT_SENTENCE,),
            notes={"counted": counted},
        )
        step, metrics = TrainingRun(self.options, self.folder, self.devices).train(plan, start)
        if self.options.dry_run:
            return step, None
        if step > start.step and self.devices.is_chief:
            _log.info("Saved %s.", self.folder.file(f"model.ckpt-{step}"))
        return step, metrics or (evaluate() if evaluate else None)

    def _task(self, description: Description, records: RecordSet) -> PretrainingTask:
        held = records.format
        return PretrainingTask(description.config, held.next_sentence, self.devices.execution, held.has_marker_labels)

    def _evaluation(
        self, task: PretrainingTask, records: RecordSet, description: Description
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
        evaluator = Evaluator(
            task, dataset, self.devices.accumulation(description.config, records.format.max_seq_length), self.devices
        )
        return lambda: summarize(evaluator.evaluate(math.ceil(count / batch_size)))

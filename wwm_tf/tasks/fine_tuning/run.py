"""A fine-tuning run from start to end: train, evaluate, predict, or any of them."""

import dataclasses
import functools
import logging
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints import folder_layout, locations, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError
from wwm_tf.io import files, formats
from wwm_tf.modeling import weights
from wwm_tf.modeling.variant import variant_types
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.unknown_text import refuse_mostly_unknown
from wwm_tf.runtime import shuffling
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.tasks import overlap
from wwm_tf.tasks.fine_tuning import lengths
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.fine_tuning.scoring import Result, Scorer
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.overlap import main_text
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.task import Task
from wwm_tf.tasks.task_files import TaskFiles
from wwm_tf.training.loop import Evaluation
from wwm_tf.training.optimizers import Schedule
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.run import TrainingPlan, TrainingRun
from wwm_tf.training.starting_point import StartingPoint

_MAX_STEPS = 2**31 - 1

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FineTuningRun:
    task: Task
    options: FineTuningOptions
    splits: Mapping[str, DataFile]  # Those of "train", "eval" and "predict" that are used.
    folder: OutputFolder
    devices: Devices

    @functools.cached_property
    def data(self) -> TaskFiles[Any, Any, Any, Any]:
        return self.task.files(self.options)

    @property
    def result_files(self) -> list[str]:
        """The paths of all the results that the folder's model may have."""
        return [self.folder.file(name) for split in ("eval", "predict") for name in self.options.result_names(split)]

    def run(self) -> dict[str, Result]:
        """Writes, and returns, the results for "eval" and "predict"."""
        for flag in ("eval_batch_size", "predict_batch_size"):
            self.devices.check_batch_size(getattr(self.options, flag) or 0, flag)
        training = self.data.read(self.splits["train"], None, needs_labels=True) if "train" in self.splits else None
        start, description = self._start_training(training) if training else self._start_predicting()
        description = self._describe(description, training, start)
        head = description.settings.head
        # Every file is read before the first step, so that a bad row costs seconds and not a run.
        examples = {
            split: self.data.read(file, head, needs_labels=split == "eval")
            for split, file in self.splits.items()
            if split != "train"
        }
        for split, read in {"train": training or (), **examples}.items():
            if file := self.splits.get(split):
                refuse_mostly_unknown(file, map(main_text, read), description.tokenizer())
        trained_on = np.unique(overlap.digests(training)) if training else overlap.training_digests(start.name)
        with self.devices.strategy.scope():
            model = self.task.model(description, self.devices.execution)
            processor = self.task.processor(description, functools.partial(weights.value_of, model))
            self.data.configure(processor)
            scorers = {}
            for split, read in examples.items():
                batch_size = getattr(self.options, f"{split}_batch_size")
                predictor = Predictor(model.scored_outputs, self.devices, processor.max_length, batch_size)
                scorers[split] = Scorer(self.data, processor, predictor, read, str(self.splits[split]), trained_on)
            if training:
                self._train(start, processor, model, training, trained_on, scorers.get("eval"))
            if self.options.dry_run:
                return {}
            if training and self.devices.is_chief:
                start = start.after_training(self.folder)
            step = self._restore(model, start)
            results = {}
            for split, scorer in scorers.items():
                results[split] = scorer.result(step, head if split == "predict" else None)
                results[split].write(self.folder, split)
        if "eval" in results and start.is_own and self.devices.is_chief:
            self._save_scored_settings(os.path.dirname(start.name), head)
        return results

    def _save_scored_settings(self, folder: str, used: Any) -> None:
        """Settings that are tuned on dev data stay with the model, so that it is served as it was scored."""
        if not files.exists(path := os.path.join(folder, locations.SETTINGS_FILE)):
            return
        if not (saved := Settings.read(folder).head):
            return
        values = Settings(head=self.data.saved_after_scoring(saved, used)).to_dict()["head"]
        if changed := [name for name, value in dataclasses.asdict(saved).items() if values[name] != value]:
            formats.write(path, formats.read(path) | {"head": values})
            _log.info("Saved %s with the model, in %s.", " and ".join(changed), path)

    def _restore(self, model: TaskModel, start: StartingPoint) -> int:
        """Loads the model that is to predict, which after training is the folder's best. Returns its step."""
        step = 0
        if self.devices.is_chief:
            start.restore_for_prediction(model, names.heads())
            step = int(start.tensors.get("global_step", 0)) if start.tensors else 0
        self.devices.share(model.weights)
        return int(self.devices.from_chief(step))

    def _start_training(self, training: Sequence[Any]) -> tuple[StartingPoint, Description]:
        start = StartingPoint.for_training(self.options, self.folder, self.data.model_from_scratch(training))
        description = self.data.with_new_head(training, start.description)
        if start.is_own:
            head, saved = description.settings.head, Settings.read(self.folder.path).head
            if head and isinstance(saved, type(head)):
                description = description.with_settings(head=head.as_resumed(saved))
        return start, description

    def _start_predicting(self) -> tuple[StartingPoint, Description]:
        self.folder.check_identity(self.options.identity)
        self.folder.check_started_from(self.options.init_checkpoint)
        start = StartingPoint.for_prediction(self.options, self.folder)
        head, kind = start.description.settings.head, self.task.head_type.kind
        if not isinstance(head, self.task.head_type):
            what = f"is a {head.kind}" if head else "is not fine-tuned"
            raise UserError(f"{start.name}: {what}, so it cannot predict as a {kind}. Train it first, with --do_train.")
        return start, start.description.with_settings(head=self.data.stored_head(head))

    def _describe(self, description: Description, training: Sequence[Any] | None, start: StartingPoint) -> Description:
        """The model as this run uses it. A flag comes first; then prediction keeps to what training did."""
        description, options = description.with_text_options(self.options), self.options
        length = options.max_seq_length or (None if training else description.settings.max_seq_length)
        length = length or self._default_length(description, training or (), start.is_own)
        description.config.check_length(length, "--max_seq_length")
        return description.with_settings(max_seq_length=length)

    def _default_length(self, description: Description, training: Sequence[Any], is_resumed: bool) -> int:
        """The task's length, which grows to fit a user's own data. A resumed run keeps the one that it has."""
        positions = description.config.max_position_embeddings
        usual = description.length_for(self.data.recipe(description).max_seq_length)
        if not (training and (counts := self.data.token_counts(lengths.sample(training), description))):
            return usual
        if is_resumed and (earlier := self.folder.read_run().get("identity", {}).get("max_seq_length")):
            return int(earlier)
        if (length := min(max(usual, lengths.fitting(counts)), positions)) > usual:
            _log.info("Chose --max_seq_length=%d to fit the texts of %s.", length, self.splits["train"])
        return length

    def _train(
        self,
        start: StartingPoint,
        processor: Processor[Any, Any, Any],
        model: TaskModel,
        training: Sequence[Any],
        digests: np.ndarray,
        dev: Scorer | None,
    ) -> None:
        description = processor.description
        options, recipe = self.options, self.data.recipe(description)
        rows, _ = processor.encode(training, for_training=True)
        if not rows:
            raise UserError(f"{self.splits['train']}: none of its examples can be trained on.")
        batch_size = options.train_batch_size or recipe.train_batch_size
        epochs = options.num_train_epochs or recipe.num_train_epochs
        epoch_ends = _epoch_ends(len(rows), batch_size, epochs)
        rate = recipe.learning_rate if options.learning_rate is None else options.learning_rate
        schedule = Schedule(rate, int(epoch_ends[-1] * options.warmup_proportion), epoch_ends[-1])
        _log.info(
            f"{schedule.total_steps:,} steps of {batch_size} rows: {epochs:g} epochs of {len(rows):,} rows from "
            f"{len(training):,} examples, at length {processor.max_length}, on {self.devices}.\n"
            f"Optimizer {options.optimizer}, learning rate {rate:g}, {schedule.warmup_steps:,} steps of warm-up."
        )
        if not dev:
            _log.info("With no --eval_file to choose by, the last checkpoint will be the model.")
        plan = TrainingPlan(
            model,
            description,
            functools.partial(shuffling.training_batches, rows),
            batch_size,
            options.optimizer,
            schedule,
            identity={"learning_rate": rate, **self._identity(description, rows.fingerprint, dev)},
            length_flag="num_train_epochs",
            warmup_flag="warmup_proportion",
            stale_files=self.result_files,
            evaluation=Evaluation(dev.metrics, epoch_ends, self.data.deciding_metric, dev.remark) if dev else None,
            rate_multipliers=self.data.rate_multipliers(description),
            is_trained=_in_top_layers(options.train_top_layers, description.config.num_hidden_layers),
            notes={"first_epoch_steps": epoch_ends[0]},
            extra_files={folder_layout.TRAINING_DIGESTS_FILE: digests.tobytes()},
        )
        TrainingRun(options, self.folder, self.devices).train(plan, start)

    def _identity(self, description: Description, training: str, dev: Scorer | None) -> Mapping[str, Any]:
        settings = description.settings
        identity: dict[str, Any] = {"train_file": training, "max_seq_length": settings.max_seq_length}
        identity["do_lower_case"] = settings.do_lower_case
        for kind in variant_types():
            identity |= description.variant(kind).identity
        identity["train_top_layers"] = "all" if self.options.train_top_layers is None else self.options.train_top_layers
        # Scores on other data, or on none, could not be compared with those that the run has.
        if dev or self.folder.scores():
            identity["eval_file"] = dev.rows.fingerprint if dev else "none"
        return identity


def _in_top_layers(count: int | None, layers: int) -> Callable[[str], bool]:
    """The pooler and the head are always trained."""

    def is_trained(name: str) -> bool:
        layer = re.match(r"bert/encoder/layer_(\d+)/", name)
        return count is None or (int(layer[1]) >= layers - count if layer else not name.startswith("bert/embeddings/"))

    return is_trained


def _epoch_ends(rows: int, batch_size: int, epochs: float) -> list[int]:
    """The steps by which each epoch is done. Batches are always full, so one may span two epochs."""
    if rows * epochs / batch_size > _MAX_STEPS:
        raise UserError(f"--num_train_epochs={epochs:g} would take over {_MAX_STEPS:,} steps.")
    done = np.minimum(np.arange(1, math.ceil(epochs) + 1), epochs)
    return np.unique(np.maximum(np.ceil(np.round(done * rows / batch_size, 6)), 1)).astype(int).tolist()

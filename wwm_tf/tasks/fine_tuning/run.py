"""Runs fine-tuning from start to end: any of training, evaluation and prediction."""

import dataclasses
import functools
import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wwm_tf import catalog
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
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks import overlap
from wwm_tf.tasks.fine_tuning import dev_split, lengths
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.fine_tuning.scoring import Result, Scorer
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.recipe import Recipe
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
    is_one_of_several: bool = False

    @functools.cached_property
    def data(self) -> TaskFiles[Any, Any, Any, Any]:
        return self.task.files(self.options)

    @property
    def input_files(self) -> Mapping[str, DataFile]:
        return self.splits

    @property
    def result_files(self) -> list[str]:
        """Returns the paths of all the results that the folder's model may have."""
        return [self.folder.file(name) for split in ("eval", "predict") for name in self.options.result_names(split)]

    def run(self) -> dict[str, Result]:
        """Writes, and returns, the results for "eval" and "predict"."""
        for flag in ("eval_batch_size", "predict_batch_size"):
            self.devices.check_batch_size(getattr(self.options, flag) or 0, flag)
        training = self._read_training() if "train" in self.splits else []
        start, description = self._start_training(training) if training else self._start_predicting()
        description = description.with_text_options(self.options)
        description = description.with_settings(
            max_seq_length=self._length(description, training, start.is_from_output_dir)
        )
        head = description.settings.head
        # Every file is read before the first step, so that a bad row is found before any training.
        training, examples = self._examples(training, head)
        for split, file in self.splits.items():
            refuse_mostly_unknown(file, map(overlap.main_text, examples.get(split, training)), description.tokenizer())
        trained_on = self._digests(training) if training else overlap.training_digests(start.name)
        with self.devices.strategy.scope():
            model = self.task.model(description, self.devices.execution)
            processor = self.task.processor(description, functools.partial(weights.value_of, model))
            self.data.configure(processor)
            scorers, devices = {}, self.devices.for_model(description)
            for split, read in examples.items():
                batch_size = getattr(self.options, f"{split}_batch_size")
                predictor = Predictor(model.scored_outputs, devices, processor.max_length, batch_size)
                part = "the dev part of " if split == "eval" and self.options.eval_fraction else ""
                scorers[split] = Scorer(
                    self.data, processor, predictor, read, f"{part}{self.splits[split]}", trained_on
                )
            if training:
                self._train(self._plan(processor, model, training, trained_on, scorers.get("eval")), start)
            if self.options.dry_run:
                return {}
            step, results = 0, {}
            if self.devices.is_chief:  # After training, the model that predicts is the folder's best checkpoint.
                start = start.after_training(self.folder) if training else start
                start.restore_for_prediction(model, names.heads())
                step = int(start.tensors.get("global_step", 0)) if start.tensors else 0
            self.devices.share(model.weights)
            step = int(self.devices.from_chief(step))
            for split, scorer in scorers.items():
                results[split] = scorer.result(step, head if split == "predict" else None)
                results[split].write(self.folder, split)
            self._finish(model, processor, training, scorers.get("eval"))
        if "eval" in results and start.is_from_output_dir and self.devices.is_chief:
            self._save_scored_settings(os.path.dirname(start.name), head)
        return results

    # Distillation is a subclass, which replaces the next methods and extends some of the later ones.

    def _read_training(self) -> list[Any]:
        return self.data.read(self.splits["train"], None, needs_labels=True)

    def _digests(self, training: Sequence[Any]) -> np.ndarray:
        return np.unique(overlap.digests(training))

    def _recipe(self, description: Description) -> Recipe:
        return self.data.recipe(description)

    def _training_rows(self, processor: Any, training: Sequence[Any]) -> Rows:
        return processor.encode(training, for_training=True)[0]

    def _train(self, plan: TrainingPlan, start: StartingPoint) -> None:
        TrainingRun(self.options, self.folder, self.devices).train(plan, start)

    def _finish(self, model: TaskModel, processor: Any, training: Sequence[Any], dev: Scorer | None) -> None:
        """Is called when the model has the weights of the best checkpoint, and its results are written."""

    def _examples(self, training: list[Any], head: Any) -> tuple[list[Any], dict[str, list[Any]]]:
        """Returns the examples that are left for training, and those of "eval" and "predict"."""
        scored = {}
        for split, file in self.splits.items():
            if split == "eval" and self.options.eval_fraction:
                whole = training or self.data.read(file, head, needs_labels=True)
                rest, scored[split] = dev_split.split(file, whole, self.data.stratum, self.options.eval_fraction)
                training = rest if training else []
            elif split != "train":
                scored[split] = self.data.read(file, head, needs_labels=split == "eval")
        return training, scored

    def _save_scored_settings(self, folder: str, used: Any) -> None:
        """Saves the settings that are tuned on dev data, so that the model is served as it was scored."""
        path = os.path.join(folder, locations.SETTINGS_FILE)
        if not (files.exists(path) and (saved := Settings.read(folder).head)):
            return
        values = Settings(head=self.data.saved_after_scoring(saved, used)).to_dict()["head"]
        if changed := [name for name, value in dataclasses.asdict(saved).items() if values[name] != value]:
            formats.write(path, formats.read(path) | {"head": values})
            _log.info("Saved %s with the model, in %s.", " and ".join(changed), path)

    def _start_training(self, training: Sequence[Any]) -> tuple[StartingPoint, Description]:
        start = StartingPoint.for_training(self.options, self.folder, self.data.model_from_scratch(training))
        description = self.data.with_new_head(training, start.description)
        head = description.settings.head
        if start.is_from_output_dir and head and isinstance(saved := Settings.read(self.folder.path).head, type(head)):
            description = description.with_settings(head=head.as_resumed(saved))
        return start, description

    def _start_predicting(self) -> tuple[StartingPoint, Description]:
        self.folder.check_identity(self.options.identity)
        self.folder.check_started_from(self.options.init_checkpoint)
        start = StartingPoint.for_prediction(self.options, self.folder)
        start = dataclasses.replace(start, description=self.data.without_training(start.description))
        if not isinstance(head := start.description.settings.head, self.task.head_type):
            what = f"was fine-tuned by {catalog.task_of(head).command}" if head else "is not fine-tuned"
            raise UserError(f"{start.name}: {what}, so {self.task.command} must train it first. Pass --do_train.")
        return start, start.description.with_settings(head=self.data.stored_head(head))

    def _length(self, description: Description, training: Sequence[Any], is_resumed: bool) -> int:
        """Returns the given length, or else the trained one, or else the task's, which grows to fit a user's data."""
        if length := self.options.max_seq_length or (None if training else description.settings.max_seq_length):
            description.config.check_length(length, "--max_seq_length")
            return length
        usual = description.length_for(self.data.recipe(description).max_seq_length)
        if not (training and (counts := self.data.token_counts(lengths.sample(training), description))):
            return usual
        if is_resumed and (earlier := self.folder.read_run().get("identity", {}).get("max_seq_length")):
            return int(earlier)
        if (length := min(max(usual, lengths.fitting(counts)), description.config.max_position_embeddings)) > usual:
            _log.info("Chose --max_seq_length=%d to fit the texts of %s.", length, self.splits["train"])
        return length

    def _earlier_optimizer(self) -> str | None:
        """A resumed run keeps its optimizer, unless it is to be compared with other runs that would get the default."""
        if self.is_one_of_several or not self.folder.checkpoint_to_resume():
            return None
        return self.folder.read_run().get("identity", {}).get("optimizer", "adamw")  # Google's scripts record none.

    def _plan(
        self, processor: Any, model: TaskModel, training: Sequence[Any], digests: np.ndarray, dev: Scorer | None
    ) -> TrainingPlan:
        options, description, recipe = self.options, processor.description, self._recipe(processor.description)
        if not (rows := self._training_rows(processor, training)):
            raise UserError(f"{self.splits['train']}: none of its examples can be trained on.")
        model.fit_bias(rows)
        batch_size = options.train_batch_size or recipe.train_batch_size
        epochs = options.num_train_epochs or recipe.num_train_epochs
        epoch_ends = _epoch_ends(len(rows), batch_size, epochs)
        rate = recipe.learning_rate if options.learning_rate is None else options.learning_rate
        optimizer = options.optimizer or self._earlier_optimizer() or recipe.optimizer
        schedule = Schedule(rate, int(epoch_ends[-1] * options.warmup_proportion), epoch_ends[-1])
        _log.info(
            f"{schedule.total_steps:,} steps of {batch_size} rows: {epochs:g} epochs of {len(rows):,} rows from "
            f"{len(training):,} examples, at length {processor.max_length}, on {self.devices}.\n"
            f"Optimizer {optimizer}, learning rate {rate:g}, {schedule.warmup_steps:,} steps of warm-up."
        )
        if not dev:
            _log.info("There is no --eval_file or --eval_fraction, so the last checkpoint will be the model.")
        identity: dict[str, Any] = {"learning_rate": rate, "train_file": rows.fingerprint}
        identity |= {"max_seq_length": processor.max_length, "do_lower_case": description.settings.do_lower_case}
        for kind in variant_types():
            identity |= description.variant(kind).identity
        identity["train_top_layers"] = "all" if options.train_top_layers is None else options.train_top_layers
        if dev and options.eval_fraction:
            identity["train_file"] += dev.rows.fingerprint
        elif dev or self.folder.scores():  # Scores on other data could not be compared with those that the run has.
            identity["eval_file"] = dev.rows.fingerprint if dev else "none"
        return TrainingPlan(
            model,
            description,
            functools.partial(shuffling.training_batches, rows),
            batch_size,
            optimizer,
            schedule,
            identity=identity,
            length_flag="num_train_epochs",
            warmup_flag="warmup_proportion",
            stale_files=self.result_files,
            evaluation=Evaluation(dev.metrics, epoch_ends, self.data.deciding_metric, dev.remark) if dev else None,
            rate_multipliers=self.data.rate_multipliers(description),
            is_trained=functools.partial(_is_trained, options.train_top_layers, description.config.num_hidden_layers),
            notes={"first_epoch_steps": epoch_ends[0]},
            extra_files={folder_layout.TRAINING_DIGESTS_FILE: digests.tobytes()},
        )


def _is_trained(top_layers: int | None, layers: int, name: str) -> bool:
    """Tells whether --train_top_layers lets a tensor be trained. The pooler and the head always are."""
    if top_layers is not None and (layer := re.match(r"bert/encoder/layer_(\d+)/", name)):
        return int(layer[1]) >= layers - top_layers
    return top_layers is None or not name.startswith("bert/embeddings/")


def _epoch_ends(rows: int, batch_size: int, epochs: float) -> list[int]:
    """Returns the step at which each epoch ends. Batches are always full, so one may span two epochs."""
    if rows * epochs / batch_size > _MAX_STEPS:
        raise UserError(f"--num_train_epochs={epochs:g} would take over {_MAX_STEPS:,} steps.")
    done = np.minimum(np.arange(1, math.ceil(epochs) + 1), epochs)
    return np.unique(np.maximum(np.ceil(np.round(done * rows / batch_size, 6)), 1)).astype(int).tolist()

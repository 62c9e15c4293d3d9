"""Runs distillation. It is fine-tuning with the teacher's head, another objective, and a comparison at the end."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, cast, override

import numpy as np

from wwm_tf.checkpoints import loading
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import StoredModel, open_model
from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.errors import UserError
from wwm_tf.modeling import weights
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.unknown_text import refuse_mostly_unknown
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks import overlap
from wwm_tf.tasks.distillation import report
from wwm_tf.tasks.distillation.objective import DistillationObjective
from wwm_tf.tasks.distillation.options import TABLE_FILE, DistillationOptions
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.tasks.fine_tuning.scoring import Scorer
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.training import imitation
from wwm_tf.training.run import TrainingPlan
from wwm_tf.training.starting_point import StartingPoint

# A small model needs a higher rate than its teacher did, and more passes.
_LEARNING_RATE, _EPOCH_FACTOR = 1e-4, 2
_TIMED_EXAMPLES = 256  # This many training examples are timed if there is no dev file.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DistillationRun(FineTuningRun):
    options: DistillationOptions

    @functools.cached_property
    def _stored_teacher(self) -> StoredModel:
        return open_model(self.options.teacher, ModelFiles(vocab_file=self.options.vocab_file))

    @functools.cached_property
    def _teacher(self) -> Description:
        description = self._stored_teacher.description
        if description.settings.pooling:  # One from sentence-transformers has no head yet.
            description = self.data.without_training(description)
        if not isinstance(head := description.settings.head, self.task.head_type):
            raise UserError(f"{description.name}: was not fine-tuned for --task={self.options.task}.")
        return description.with_settings(head=self.data.stored_head(head), do_lower_case=description.lower_cases)

    @functools.cached_property
    def _teacher_model(self) -> TaskModel:
        """Use it first in the strategy's scope."""
        return loading.load_whole(self._teacher, self._stored_teacher.tensors, self.devices.execution)[0]

    @property
    @override
    def input_files(self) -> Mapping[str, DataFile]:
        return {**self.splits, **({"unlabelled": file} if (file := self.options.unlabelled) else {})}

    @override
    def _read_training(self) -> list[Any]:
        file = self.splits["train"]
        return self.data.read_for_student(file, self._teacher.settings.head, file != self.options.unlabelled)

    @override
    def _start_training(self, training: Sequence[Any]) -> tuple[StartingPoint, Description]:
        teacher, options = self._teacher, imitation.student_options(self.options, self._teacher)
        start = StartingPoint.for_training(options, self.folder)
        imitation.check_student(start.description, teacher)
        student = dataclasses.replace(
            start.description, vocabulary=teacher.vocabulary, settings=teacher.settings, head_data=teacher.head_data
        )
        if options.init_checkpoint != self.options.init_checkpoint:  # It keeps the weights of the teacher's head.
            start = dataclasses.replace(start, description=student)
        return start, student

    @override
    def _length(self, description: Description, training: Sequence[Any], is_resumed: bool) -> int:
        length = super()._length(description, (), is_resumed)
        self._teacher.config.check_length(length, self._teacher.name)
        return length

    @override
    def _examples(self, training: list[Any], head: Any) -> tuple[list[Any], dict[str, list[Any]]]:
        """Adds the unlabelled inputs, except those that are going to be scored."""
        training, scored = super()._examples(training, head)
        if not (file := self.options.unlabelled):
            return training, scored
        labelled, inputs = ([], training) if file == self.splits["train"] else (training, self._read_inputs(file, head))
        refuse_mostly_unknown(file, map(overlap.main_text, inputs), self._teacher.tokenizer())
        inputs = [example for example in inputs if not getattr(example, "is_empty", False)]
        is_scored = self.data.are_among(inputs, [example for own in scored.values() for example in own])
        if is_scored.any():
            _log.info(f"{file}: {is_scored.sum():,} of its inputs are dev or test examples, and are left out.")
        if not (training := [*labelled, *itertools.compress(inputs, ~is_scored)]):
            raise UserError(f"{file}: has no input that is left to train on.")
        return training, scored

    def _read_inputs(self, file: DataFile, head: Any) -> list[Any]:
        """--header is meant for the labelled files. It would make the first line of plain text a header."""
        changes: Any = {"header": None} if getattr(self.options, "header", None) else {}
        return self.task.files(dataclasses.replace(self.options, **changes)).read_for_student(file, head, False)

    @override
    def _digests(self, training: Sequence[Any]) -> np.ndarray:
        """A student may know all that its teacher was trained on."""
        return np.union1d(super()._digests(training), overlap.training_digests(self._stored_teacher.weights.path))

    @override
    def _recipe(self, description: Description) -> Recipe:
        usual = super()._recipe(description)
        epochs = _EPOCH_FACTOR * usual.num_train_epochs
        return dataclasses.replace(
            usual, num_train_epochs=epochs, learning_rate=_LEARNING_RATE, optimizer="adamw_corrected"
        )

    @override
    def _training_rows(self, processor: Any, training: Sequence[Any]) -> Rows:
        return processor.encode(training)[0]

    @override
    def _train(self, plan: TrainingPlan, start: StartingPoint) -> None:
        student, teacher = cast(TaskModel, plan.objective), self._teacher_model
        own = weights.by_name(student)
        if "output_bias" in own:  # A new head starts from it, because the examples may have no labels to fit it to.
            own["output_bias"].assign(weights.value_of(teacher, "output_bias"))
        # The loss does not reach these weights, so the student takes the teacher's, and keeps them as they are.
        copied = {
            name: variable.numpy()
            for name, variable in weights.by_name(teacher).items()
            if name.startswith(teacher.copied_scopes) or not (variable.trainable or name.startswith("bert/"))
        }
        distilling = dataclasses.replace(
            plan,
            objective=DistillationObjective(student, teacher, self.options.softmax_temperature),
            identity={**plan.identity, "teacher": self._stored_teacher.weights.fingerprint()},
            rate_multipliers={},
            is_trained=lambda name: plan.is_trained(name) and name not in copied,
        )
        super()._train(distilling, dataclasses.replace(start, given=copied))

    @override
    def _finish(self, model: TaskModel, processor: Any, training: Sequence[Any], dev: Scorer | None) -> None:
        examples, metric = dev.examples if dev else training[:_TIMED_EXAMPLES], self.data.deciding_metric
        rows, decode = (dev.rows, dev.decode) if dev else processor.encode(examples)
        devices = self.devices.for_model(processor.description)

        def figures_of(model: TaskModel) -> report.Figures:
            predictor = Predictor(model.scored_outputs, devices, processor.max_length, self.options.eval_batch_size)
            outputs, seconds = report.timed(predictor, rows)
            scores = self.data.score(examples, decode(outputs)) if dev else None
            sizes = (model.encoder.config.num_hidden_layers, report.parameter_count(model))
            return report.Figures(*sizes, len(examples) / seconds, scores.metrics[metric] if scores else None)

        table = report.table(figures_of(self._teacher_model), figures_of(model), metric)
        self.folder.write(TABLE_FILE, table)
        _log.info("%s, on %s:\n%s", self.folder.file(TABLE_FILE), self.devices, table.rstrip())

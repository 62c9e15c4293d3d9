"""Decides which weights a command starts from: the output folder's, a given checkpoint's, or random ones."""

import dataclasses
import logging
import os
import re
from collections.abc import Collection, Mapping
from typing import Protocol, Self

import numpy as np
import tensorflow as tf
import tf_keras

from wwm_tf.checkpoints import loading, locations, names, settings
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.checkpoints.opening import open_model, read_tensors
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.modeling import weights
from wwm_tf.training.optimizers import LOSS_SCALE, BertOptimizer
from wwm_tf.training.options import TrainingOptions
from wwm_tf.training.output_folder import OutputFolder

_log = logging.getLogger(__name__)


class Addition(Protocol):
    """New parts for a plain BERT, which turn it into a variant and keep what it has learnt."""

    @property
    def tensor_names(self) -> re.Pattern[str]: ...

    def describe(self, plain: Description) -> Description: ...

    def fill(self, variables: Mapping[str, tf.Variable], description: Description, is_pretrained: bool) -> None:
        """Sets the new weights that must not be random."""


@dataclasses.dataclass(frozen=True)
class StartingPoint:
    description: Description
    name: str
    tensors: Mapping[str, np.ndarray] | None  # None stands for random weights.
    is_from_output_dir: bool  # Whether the tensors are from the output folder, so that training resumes at their step.
    fingerprint: str | None  # The fingerprint of --init_checkpoint, if it was given.
    addition: Addition | None = None  # The parts that are in the description, but not in the tensors.
    given: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # Weights that come from elsewhere.

    @classmethod
    def for_training(cls, options: TrainingOptions, folder: OutputFolder, new_model: Description | None = None) -> Self:
        """`new_model` is what to start from if the flags name nothing."""
        own, init_checkpoint = folder.checkpoint_to_resume(), options.init_checkpoint
        # Users of Google's scripts resume by naming the run's own checkpoint.
        if own and init_checkpoint and _lies_in(init_checkpoint, folder):
            init_checkpoint = None
        initial = open_model(init_checkpoint, options, needs_head=False) if init_checkpoint else None
        if not (initial or own or options.bert_config_file):
            if new_model:
                return cls(_with_layers(new_model, options.num_layers), new_model.name, None, False, None)
            raise UserError("Pass --init_checkpoint to continue from a model, or --bert_config_file for a new model.")
        name = init_checkpoint or options.bert_config_file or folder.path
        # Google's checkpoints do not name their labels, so only a declared head can be trained further.
        description = initial.encoder_description if initial else Description.read(name, own, options)
        if not description.vocabulary and (path := locations.vocabulary_in(folder.path)):
            # It will be saved beside the weights, so it is checked like any other.
            description = dataclasses.replace(description, vocabulary=settings.read_vocabulary(path))
        description = _with_layers(description, options.num_layers)
        fingerprint = initial.weights.fingerprint() if initial else None
        if own:
            return cls(description, own.path, read_tensors(own), True, fingerprint)
        tensors = initial.tensors if initial else None
        if tensors and options.num_layers:
            tensors = loading.first_layers(tensors, options.num_layers)
        return cls(description, name, tensors, False, fingerprint)

    @classmethod
    def for_prediction(cls, options: TrainingOptions, folder: OutputFolder) -> Self:
        own, name = locations.weights_in(folder.path), options.init_checkpoint
        if own:
            name = (locations.find_weights(name) if name and folder.contains(name) else own).path
        if not name:
            raise UserError(f"{folder.path}: holds no model. Pass --do_train, or --init_checkpoint.")
        stored = open_model(name, options)
        start = cls(stored.description, name, stored.tensors, bool(own), None)
        _log.info("Using the model in %s: %s.", "--output_dir" if own else "--init_checkpoint", name)
        return start

    def with_addition(self, addition: Addition) -> Self:
        description = addition.describe(self.description)
        return dataclasses.replace(
            self, description=description, addition=None if self.is_from_output_dir else addition
        )

    def after_training(self, folder: OutputFolder) -> Self:
        best = locations.find_weights(folder.path)
        _log.info("The model is %s.", best.path)
        return dataclasses.replace(self, name=best.path, tensors=read_tensors(best), is_from_output_dir=True)

    @property
    def step(self) -> int:
        return int(self.tensors.get("global_step", 0)) if self.tensors and self.is_from_output_dir else 0

    @property
    def optimizer(self) -> str | None:
        """Returns the optimizer whose state a TF1 script saved. Of those scripts, only BERT-wwm's saves lamb_m."""
        endings = {name.rpartition("/")[2] for name in self.tensors or ()} if self.is_from_output_dir else ()
        return "adamw" if "adam_m" in endings else "lamb_wwm" if "lamb_m" in endings else None

    def has(self, scope: str) -> bool:
        return any(name.startswith(scope) for name in self.tensors or ())

    def restore_for_prediction(self, model: tf_keras.Model, required_heads: Collection[str]) -> None:
        assert self.tensors is not None
        loading.load(model, self.tensors, self.name, required_heads)

    def restore_for_training(
        self, model: tf_keras.Model, optimizer: BertOptimizer, seed: int, head: HeadConfig | None
    ) -> None:
        """A warm start takes only the weights, and a fine-tuned head only if it is `head`. Resuming takes all."""
        if self.tensors is None:
            _log.info("Starting from random weights.")
            weights.randomize(model, seed, self.description.config.initializer_range)
        else:
            self._load(model, optimizer, seed, head)
        if self.addition:
            self.addition.fill(weights.by_name(model), self.description, is_pretrained=self.tensors is not None)
        for name, value in self.given.items():
            weights.by_name(model)[name].assign(value)

    def _load(self, model: tf_keras.Model, optimizer: BertOptimizer, seed: int, head: HeadConfig | None) -> None:
        assert self.tensors is not None
        new = set(filter(self.addition.tensor_names.search, weights.by_name(model))) if self.addition else set()
        ignored = () if self.is_from_output_dir or self.description.settings.head == head else names.fine_tuned()
        ignored += () if self.is_from_output_dir else (names.PROJECTIONS,)
        loaded = loading.load(model, self.tensors, self.name, ignored_heads=ignored, new=new | self.given.keys())
        if self.is_from_output_dir:
            state = {name: value for name, value in optimizer.state().items() if name in self.tensors}
            if missing := optimizer.state().keys() - state.keys() - {LOSS_SCALE}:  # The precision may change.
                raise UserError(
                    f"{self.name}: lacks {some_of(missing, 1)}, so --optimizer={optimizer.name} cannot resume "
                    "it. Choose another --output_dir, and pass this one as --init_checkpoint."
                )
            for name, variable in state.items():
                variable.assign(self.tensors[name])
            _log.info("Resuming from %s.", self.name)
            return
        if isinstance(self.tensors, dict):
            self.tensors.clear()  # PyTorch's weights were read whole, and this second copy would waste memory.
        _log.info("Starting from %s.", self.name)
        for scope in loaded.missing_heads:
            _log.info("It has no %s; a new one starts from random weights.", names.heads()[scope])
            new |= {name for name in weights.by_name(model) if name.startswith(scope)}
        weights.randomize(model, seed, self.description.config.initializer_range, new.__contains__)
        # Fine-tuning is expected to leave another task's head behind, so that needs no warning.
        if unused := [name for name in loaded.unused if not (head and name.startswith(tuple(names.heads())))]:
            _log.warning("Not used, because this model has no place for them: %s.", some_of(unused))


def _with_layers(description: Description, count: int | None) -> Description:
    if not count:
        return description
    if count > (present := description.config.num_hidden_layers):
        raise UserError(f"--num_layers={count}, but {description.name} has only {present} layers.")
    return dataclasses.replace(description, config=dataclasses.replace(description.config, num_hidden_layers=count))


def _lies_in(checkpoint: str, folder: OutputFolder) -> bool:
    if os.path.basename(checkpoint).startswith("model.ckpt-"):
        checkpoint = os.path.dirname(checkpoint)
    return files.canonical(checkpoint) == files.canonical(folder.path)

"""Opens a model of any format. Every command and function opens models here."""

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping

import numpy as np

from wwm_tf import startup
from wwm_tf.checkpoints import heads, locations, names, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.checkpoints.provenance import Provenance
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import formats
from wwm_tf.modeling.variant import variant_types

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """A model on disk. Its tensors are read, and TensorFlow is imported, only when they are first needed."""

    weights: locations.WeightsPath
    declared: Description  # What its files say. Some things show only in its tensors.
    needs_head: bool

    @functools.cached_property
    def tensors(self) -> Mapping[str, np.ndarray]:
        """The tensors under Google's names."""
        return read_tensors(self.weights)

    @functools.cached_property
    def encoder_description(self) -> Description:
        """The description of the encoder. It has a head only if the files declare one."""
        declared = self.declared
        variants = (declared.variant(kind).with_tensors(self.tensors, declared.name) for kind in variant_types(True))
        return dataclasses.replace(declared, config=declared.config.with_variants(*variants))

    @functools.cached_property
    def description(self) -> Description:
        """The model's config, tokenizer, head and pooling."""
        description = self.encoder_description
        if not (description.settings.head or self.weights.is_pytorch):
            found = (kind.from_google(self.tensors) for kind in heads.head_types())
            description = description.with_settings(head=next(filter(None, found), None))
        if self.needs_head and not locations.is_own(self.weights.folder):
            self._check_head(description.settings.head)
        return description

    def _check_head(self, head: heads.HeadConfig | None) -> None:
        """Refuses a model from another program if it has a weight matrix that neither the encoder nor `head` uses."""
        known = ("bert/", *names.pretraining_heads(), *list(head.scopes if head else ())[:1])
        others = [name for name in names.without_optimizer_state(self.tensors) if not name.startswith(known)]
        if matrices := [name for name in others if self.tensors[name].ndim > 1]:
            config = locations.transformers_config(self.weights.folder) if self.weights.is_pytorch else {}
            owner = f"of {name} " if (name := heads.architecture_in(config)) else ""
            problem = heads.head_in(config)
            detail = f"for {problem}" if isinstance(problem, str) else f"{owner}with the tensors {some_of(matrices)}"
            raise UserError(
                f"{self.declared.name}: has a head {detail}, which is not supported. To train a new head on its "
                "encoder, pass it as --init_checkpoint."
            )


def open_model(
    model: str, described_by: ModelFiles | None = None, needs_head: bool = True, name: str | None = None
) -> StoredModel:
    """Opens a model. A setting that changes its results is either followed or refused with a UserError.

    Args:
        model: A folder, a TF1 checkpoint, a PyTorch file, a zip, or a name on the Hugging Face hub.
        described_by: Files that replace the model's own.
        needs_head: False if only the encoder is wanted, as for further training. A head that is not supported,
            or that was hardly trained, is then no reason to refuse the model.
        name: What messages call the model, if not `model`.

    Example:
        stored = open_model("google-bert/bert-base-chinese")
        ids = stored.description.tokenizer().tokenize("你好").ids
    """
    weights, name = locations.find_weights(model), name or model
    declared = Description.read(name, weights, described_by)
    declared = dataclasses.replace(declared, provenance=Provenance.read(model, weights))
    _check_finished(weights, name, needs_head and declared.settings.head is not None)
    return StoredModel(weights, declared, needs_head)


def read_tensors(weights: locations.WeightsPath) -> Mapping[str, np.ndarray]:
    """Returns the tensors under Google's names, whatever their format."""
    if weights.is_pytorch:
        return pytorch_format.read(weights.path)
    startup.import_tensorflow()
    from wwm_tf.checkpoints import google_format

    return google_format.Checkpoint(weights.path)


def _check_finished(weights: locations.WeightsPath, name: str, needs_one_epoch: bool) -> None:
    """Reports an unfinished run. With `needs_one_epoch`, one that stopped in its first epoch is refused."""
    steps = locations.saved_steps(weights.folder)
    if weights.is_pytorch or not (steps and locations.holds(weights.folder, locations.RUN_FILE)):
        return
    run = formats.read(os.path.join(weights.folder, locations.RUN_FILE))
    scored = [int(step) for step in run.get("scores", {})]
    step, total = max(steps + scored), run.get("schedule", {}).get("total_steps", 0)
    if step >= total:
        return
    # Version 0.3.0 did not record the length of an epoch, but it scored a dev file at the end of each one.
    awaits_first_score = not scored and "eval_file" in run.get("identity", {})
    if needs_one_epoch and (step < run["first_epoch_steps"] if "first_epoch_steps" in run else awaits_first_score):
        raise UserError(
            f"{name}: its fine-tuning stopped at step {step:,} of {total:,}, before the end of the first epoch. "
            "To resume it, run the same training command again."
        )
    _log.warning(f"The training of {name} is not finished: it has reached step {step:,} of {total:,}.")

"""The one place where a model is opened, whatever its format and whichever command wants it."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from wwm_tf import startup
from wwm_tf.checkpoints import locations, pytorch_format, stored_heads, unfinished_runs
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.errors import UserError
from wwm_tf.modeling.variant import variant_types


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
        """The description, with no head but one that the files declare."""
        declared = self.declared
        variants = (declared.variant(kind).with_tensors(self.tensors, declared.name) for kind in variant_types(True))
        return dataclasses.replace(declared, config=declared.config.with_variants(*variants))

    @functools.cached_property
    def description(self) -> Description:
        """The model's config, tokenizer, head and pooling."""
        description = self.encoder_description
        if not (description.settings.head or self.weights.is_pytorch):
            description = description.with_settings(head=stored_heads.in_google_checkpoint(self.tensors))
        if self.needs_head and not locations.is_own(self.weights.folder):
            self._check_head(description)
        return description

    def _check_head(self, description: Description) -> None:
        config = locations.transformers_config(self.weights.folder) if self.weights.is_pytorch else {}
        if part := stored_heads.unsupported(description.settings.head, config, self.tensors):
            raise UserError(
                f"{description.name}: has {part}, which is not supported. To train a new head on its encoder, "
                "pass it as --init_checkpoint."
            )


def open_model(
    model: str, described_by: ModelFiles | None = None, needs_head: bool = True, name: str | None = None
) -> StoredModel:
    """Opens a model. Each of its settings that changes its results is honoured, or raises a UserError.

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
    unfinished_runs.check(weights, name, needs_head and declared.settings.head is not None)
    return StoredModel(weights, declared, needs_head)


def read_tensors(weights: locations.WeightsPath) -> Mapping[str, np.ndarray]:
    """Returns the tensors under Google's names, whatever their format."""
    if weights.is_pytorch:
        return pytorch_format.read(weights.path)
    startup.import_tensorflow()
    from wwm_tf.checkpoints import google_format

    return google_format.Checkpoint(weights.path)

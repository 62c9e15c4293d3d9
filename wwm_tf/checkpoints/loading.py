"""Puts stored weights into a model, and refuses a checkpoint that would silently leave a part of it random."""

import dataclasses
import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tf_keras

from wwm_tf import catalog
from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, some_of
from wwm_tf.modeling import weights
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.modeling.variant import variant_types

_LAYER = re.compile(r"bert/encoder/layer_(\d+)/")

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Loaded:
    tensors: dict[str, np.ndarray]  # The tensors that the model took.
    missing_heads: list[str]  # Keys of names.heads().
    unused: list[str]  # The other tensors of the checkpoint, without its optimizer state.

    @property
    def fills_masks(self) -> bool:
        """Whether a model without a fine-tuned head has a masked-LM head that was trained."""
        return names.MASKED_LM not in self.missing_heads and not self.has_untrained_masked_lm_head

    @property
    def has_untrained_masked_lm_head(self) -> bool:
        """Whether its biases and LayerNorm have their initial values, as in the released large RoBERTa-wwm."""
        vectors = {n: t for n, t in self.tensors.items() if n.startswith(names.MASKED_LM) and t.ndim == 1}
        return bool(vectors) and all((t == float(n.endswith("gamma"))).all() for n, t in vectors.items())


def load_whole(
    description: Description, tensors: Mapping[str, np.ndarray], execution: Execution = PLAIN
) -> tuple[Any, Loaded]:
    """Builds the model that `description` describes, and loads it. A fine-tuned model must have all of its head."""
    config, head = description.config, description.settings.head
    if head:
        model = catalog.task_of(head).model(description, execution)
    else:
        kinds = [kind for kind in variant_types() if any(name.startswith(tuple(kind.head_scopes)) for name in tensors)]
        model = BertPretrainer(config, execution, [kind.extra_head(config) for kind in kinds])
    return model, load(model, tensors, description.name, names.heads() if head else ())


def load(
    model: tf_keras.layers.Layer,
    stored: Mapping[str, np.ndarray],
    origin: str,
    required_heads: Collection[str] = (),
    ignored_heads: tuple[str, ...] = (),
    new: Collection[str] = (),
) -> Loaded:
    """Assigns the tensors. The `new` variables keep their values, as does a missing head that is not required."""
    variables = {name: variable for name, variable in weights.by_name(model).items() if name not in new}
    missing = {name for name in variables if name not in stored or name.startswith(ignored_heads)}
    heads = {scope: {name for name in variables if name.startswith(scope)} for scope in names.heads()}
    missing_heads = [scope for scope, head in heads.items() if head and head <= missing]
    missing = {name for name in missing if not name.startswith(tuple(missing_heads))}
    unused = [name for name in names.without_optimizer_state(stored) if name not in variables]
    if missing:
        instead = f" It has {some_of(unused)} instead." if unused else ""
        raise UserError(f"{origin}: lacks {some_of(missing)}, which the config calls for.{instead}")
    optional = getattr(model, "optional_scopes", ())
    if refused := [scope for scope in missing_heads if scope in required_heads and scope not in optional]:
        raise UserError(f"{origin}: has no {names.heads()[refused[0]]} ({refused[0]}*), so it cannot predict.")
    extra = [name for name in unused if name.startswith("bert/") and not name.startswith(names.POOLER)]
    kept_layers = set(map(_layer_of, variables)) - {None}
    dropped = {name for name in extra if _layer_of(name) not in {None, *kept_layers}}
    if misplaced := set(extra) - dropped:
        raise UserError(f"{origin}: holds {some_of(misplaced)}, which the config has no place for.")
    if dropped:  # A config with fewer layers takes the first ones, but a fine-tuned head needs all of them.
        counts = f"has {len(kept_layers | set(map(_layer_of, dropped)))} layers, but the config has {len(kept_layers)}"
        if any(scope in required_heads for scope in names.fine_tuned()):
            raise UserError(f"{origin}: {counts}. Its head was trained on all of them, so use the model's own config.")
        _log.warning("%s %s. Only the first %d are used.", origin, counts, len(kept_layers))

    tensors = {name: stored[name] for name in variables if name in stored and not name.startswith(ignored_heads)}
    for name, tensor in tensors.items():
        if (shape := list(tensor.shape)) != (expected := variables[name].shape.as_list()):
            raise UserError(f"{origin}: {name} has shape {shape}, but the config calls for {expected}.")
        variables[name].assign(tensor)
    return Loaded(tensors, missing_heads, [name for name in unused if name not in dropped])


def first_layers(stored: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """Returns the weights without those of the later layers."""
    return {name: stored[name] for name in names.without_optimizer_state(stored) if int(_layer_of(name) or 0) < count}


def _layer_of(name: str) -> str | None:
    return found[1] if (found := _LAYER.match(name)) else None

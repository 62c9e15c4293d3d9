"""Tells which fine-tuned head a model from another program has, from its config and its tensors."""

from collections.abc import Mapping
from typing import Any

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.heads import HeadConfig, head_types
from wwm_tf.errors import some_of
from wwm_tf.modeling.variant import variant_types


def in_config(config: dict[str, Any]) -> HeadConfig | None:
    """Returns the head that a transformers config names, or None if it names none that can be computed here."""
    return head if isinstance(head := _named_head(config), HeadConfig) else None


def in_google_checkpoint(tensors: Mapping[str, Any]) -> HeadConfig | None:
    return next(filter(None, (kind.from_google(tensors) for kind in head_types())), None)


def unsupported(head: HeadConfig | None, config: dict[str, Any], tensors: Mapping[str, Any]) -> str | None:
    """Describes the part of a model that neither the encoder nor `head` computes, if there is one."""
    known = ("bert/", *names.pretraining_heads(), *list(head.scopes if head else ())[:1])
    others = [name for name in names.without_optimizer_state(tensors) if not name.startswith(known)]
    if not (matrices := [name for name in others if tensors[name].ndim > 1]):
        return None
    if isinstance(problem := _named_head(config), str):
        return f"a head for {problem}"
    owner = f" of {name}" if (name := _architecture(config)) else ""
    return f"a head{owner} with the tensors {some_of(matrices)}"


def _architecture(config: dict[str, Any]) -> str:
    return str(listed[0]) if isinstance(listed := config.get("architectures"), list) and listed else ""


def _named_head(config: dict[str, Any]) -> HeadConfig | str | None:
    model, _, task = _architecture(config).removeprefix("TF").partition("For")
    if model not in ("Bert", "Ernie", *(prefix for kind in variant_types() for prefix in kind.class_prefixes)):
        return None
    heads = [kind.from_transformers(config) for kind in head_types() if kind.transformers_task == task]
    return min(heads, key=lambda head: isinstance(head, str), default=None)  # Tasks may share a class.

"""Tells which fine-tuned head a model from another program has, from its config and its tensors."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from wwm_tf.checkpoints import names
from wwm_tf.errors import some_of
from wwm_tf.modeling.head_configs import ClassifierConfig, HeadConfig, ReaderConfig, TaggerConfig

_ARCHITECTURE = re.compile(r"(?:TF)?(?:Bert|Ernie|GlyceBert|ChineseBert)For(\w+)")
_PRETRAINED = ("bert/", names.MASKED_LM, names.NEXT_SENTENCE, names.REPLACED_WORD)


def in_config(config: dict[str, Any]) -> HeadConfig | None:
    """Returns the head that a transformers config names, or None if it names none that can be computed here."""
    match _task(config):
        case "QuestionAnswering":
            return ReaderConfig()
        case "TokenClassification":
            return TaggerConfig(_labels(config), tags_tokens=True)
        case "SequenceClassification" if not _other_problem(config):
            return ClassifierConfig(_labels(config), pair_truncation="transformers")
    return None


def in_google_checkpoint(tensors: Mapping[str, np.ndarray]) -> HeadConfig | None:
    """Google's fine-tuned checkpoints do not describe their heads, so the tensors must tell."""
    if f"{names.SPAN}output_bias" in tensors:
        return ReaderConfig()
    classes = len(tensors["output_bias"]) if "output_bias" in tensors else 0
    return ClassifierConfig.numbered(classes) if classes > 1 else None  # One output is a regression.


def unsupported(head: HeadConfig | None, config: dict[str, Any], tensors: Mapping[str, np.ndarray]) -> str | None:
    """Describes the part of a model that neither the encoder nor `head` computes, if there is one."""
    scope = names.SPAN if isinstance(head, ReaderConfig) else names.LABELS
    known = (*_PRETRAINED, scope) if head else _PRETRAINED
    others = [name for name in names.without_optimizer_state(tensors) if not name.startswith(known)]
    if not (matrices := [name for name in others if np.ndim(tensors[name]) > 1]):
        return None
    if _task(config) == "SequenceClassification" and not head:
        return f"a head for {_other_problem(config)}"
    architectures = config.get("architectures")
    owner = f" of {architectures[0]}" if isinstance(architectures, list) and architectures else ""
    return f"a head{owner} with the tensors {some_of(matrices)}"


def _task(config: dict[str, Any]) -> str | None:
    architectures = config.get("architectures")
    found = isinstance(architectures, list) and architectures and _ARCHITECTURE.fullmatch(str(architectures[0]))
    return found[1] if found else None


def _labels(config: dict[str, Any]) -> tuple[str, ...]:
    """transformers leaves two unnamed labels out of the file. Where num_labels is given, it decides the number."""
    named, count = config.get("id2label"), config.get("num_labels")
    named = named if isinstance(named, dict) else {}
    if not isinstance(count, int):
        count = len(named) or 2
    return tuple(str(named.get(str(index), index) if len(named) == count else index) for index in range(count))


def _other_problem(config: dict[str, Any]) -> str | None:
    if config.get("problem_type") == "multi_label_classification":
        return "several labels for each text"
    if len(set(_labels(config))) < len(_labels(config)):
        return "classes that share a name in id2label"
    return "regression" if config.get("problem_type") == "regression" or len(_labels(config)) < 2 else None

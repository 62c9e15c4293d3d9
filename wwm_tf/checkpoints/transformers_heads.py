"""Decides what a fine-tuned head becomes in transformers, and what the user of its bundle must be told."""

import collections
import logging
from collections.abc import Mapping
from typing import Any

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.checkpoints.loading import Loaded
from wwm_tf.modeling.variant import variant_types

_log = logging.getLogger(__name__)


def adapted(description: Description, tensors: Mapping[str, Any]) -> tuple[Description, Mapping[str, Any]]:
    """Returns the model with its head in the form that transformers can compute, if the head has such a form."""
    if not description.settings.head:
        return description, tensors
    head, changed = description.settings.head.for_transformers(tensors)
    return description.with_settings(head=head), collections.ChainMap(changed, tensors)  # type: ignore[arg-type]


def obstacle(description: Description) -> str | None:
    """Returns why the classes of transformers would give wrong results with this model's head, if they would."""
    head = description.settings.head
    return (head.obstacle or next(filter(None, (v.obstacle for v in description.variants)), None)) if head else None


def usable_head(description: Description) -> HeadConfig | None:
    """Returns the head if transformers can compute it. Any other head is stored where transformers ignores it."""
    return None if obstacle(description) else description.settings.head


def script(description: Description) -> tuple[str, str] | None:
    """Returns the name and the code of the script that the bundle gets, if any. It supports only plain BERT."""
    head = description.settings.head
    return head.bundle_script if head and not description.variants else None


def config_entries(description: Description, loaded: Loaded) -> dict[str, Any]:
    """Returns the keys of config.json that name the head. A head that is kept apart leaves no trace there."""
    if not description.settings.head and names.MASKED_LM not in loaded.missing_heads:
        return {"architectures": ["BertForMaskedLM" if loaded.missing_heads else "BertForPreTraining"]}
    if not (head := usable_head(description)) or not head.transformers_task:
        return {"architectures": ["BertModel"]}
    entries: dict[str, Any] = {"architectures": [f"BertFor{head.transformers_task}"], **head.transformers_settings}
    if labels := head.transformers_labels():
        entries["id2label"] = {str(index): label for index, label in enumerate(labels)}
        entries["label2id"] = {label: labels.index(label) for label in labels}
    return entries


def tensors_apart(description: Description) -> dict[str, tuple[str, ...]]:
    """Returns the scopes of the tensors that transformers must not see, by the name of the file that they go to."""
    apart = {kind.head_file: tuple(kind.head_scopes) for kind in variant_types() if kind.head_file}
    if head := description.settings.head:
        apart[head.head_file] = tuple(head.scopes)[0 if obstacle(description) else 1 :]
    return apart


def report(description: Description, length: int) -> None:
    """Tells the user how to get our results in transformers, whose tokenizer truncates a text to `length` tokens."""
    if (head := description.settings.head) and head.scopes and (cause := obstacle(description)):
        _log.warning(
            f"{cause}. So the bundle is a BertModel with no head, and a pipeline would add a random one. The trained "
            f"head is in {head.head_file}, where wwm_tf finds it."
        )
    if found := script(description):
        _log.info("transformers 5 has no pipeline for this task. Use %s in the bundle.", found[0])
    elif (head := usable_head(description)) and not description.config.variants:
        for sentence in head.pipeline_advice(length):
            _log.info("%s", sentence)

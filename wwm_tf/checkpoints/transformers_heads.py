"""Decides what a fine-tuned head becomes in transformers, and what the user of its bundle must be told."""

from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.modeling.variant import variant_types


def obstacle(description: Description) -> str | None:
    """Returns why the classes of transformers would give wrong results with this model's head, if they would."""
    if not (head := description.settings.head):
        return None
    return next(filter(None, (part.obstacle for part in (head, *description.variants))), None)  # type: ignore[attr-defined]


def usable_head(description: Description) -> HeadConfig | None:
    """Returns the head if transformers can compute it. Any other is kept out of its reach."""
    return None if obstacle(description) else description.settings.head


def script(description: Description) -> tuple[str, str] | None:
    """Returns the name and the code of the script that the bundle gets, if any. It supports only plain BERT."""
    head = description.settings.head
    return head.bundle_script if head and not description.variants else None


def config_entries(description: Description) -> dict[str, Any]:
    """Returns the keys of config.json that name the head. A head that is kept apart leaves no trace there."""
    if not (head := usable_head(description)):
        return {"architectures": ["BertModel"]}
    entries: dict[str, Any] = {"architectures": [f"BertFor{head.transformers_task}"]}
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


def remark_on_obstacle(description: Description) -> str | None:
    if not ((head := description.settings.head) and (cause := obstacle(description))):
        return None
    return (
        f"{cause}. So the bundle is a BertModel with no head, and a pipeline would add a random one. The trained "
        f"head is in {head.head_file}, where wwm_tf finds it."
    )


def advice(description: Description, length: int) -> list[str]:
    """Returns how to get our results in transformers, whose tokenizer truncates a text to `length` tokens."""
    if found := script(description):
        return [f"transformers 5 has no pipeline for this task. Use {found[0]} in the bundle."]
    head = usable_head(description)
    return head.pipeline_advice(length) if head and not description.config.variants else []

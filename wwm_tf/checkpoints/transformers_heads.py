"""Fine-tuned heads, as the config of a transformers model names them."""

from typing import Any

from wwm_tf.checkpoints.locations import TAGGER_FILE
from wwm_tf.modeling.head_configs import ClassifierConfig, HeadConfig, ReaderConfig, TaggerConfig

_CLASSIFIER = "BertForSequenceClassification"
_READER = "BertForQuestionAnswering"
_TAGGER = "BertForTokenClassification"


def head_in(config: dict[str, Any]) -> HeadConfig | None:
    """None also for regression and for several labels an input, which have no head here."""
    architectures, named = config.get("architectures"), config.get("id2label")
    if not isinstance(named, dict):
        named = {"0": "0", "1": "1"}  # transformers leaves its default out of the file.
    labels = tuple(str(named.get(str(index), index)) for index in range(len(named)))
    if architectures == [_READER]:
        return ReaderConfig()
    if architectures == [_TAGGER]:
        return TaggerConfig(labels, tags_tokens=True)
    has_one_label = len(labels) > 1 and config.get("problem_type") in (None, "single_label_classification")
    if architectures == [_CLASSIFIER] and has_one_label:
        return ClassifierConfig(labels, pair_truncation="transformers")
    return None


def config_entries(head: HeadConfig) -> dict[str, Any]:
    if isinstance(head, ReaderConfig):
        return {"architectures": [_READER]}
    architecture = _CLASSIFIER
    if isinstance(head, TaggerConfig):
        architecture = "BertModel" if head.has_own_layers else _TAGGER
    return {
        "architectures": [architecture],
        "id2label": {str(index): label for index, label in enumerate(head.labels)},
        "label2id": {label: index for index, label in enumerate(head.labels)},
    }


def remark_on(head: HeadConfig | None) -> str | None:
    """What a user of the bundle must know, because transformers has no class that does it."""
    if isinstance(head, TaggerConfig) and head.has_own_layers:
        name = head.lexicon.encoder if head.lexicon else head.head
        return (
            f"transformers has no class for a {name} head. The bundle is a BertModel, and the whole head is "
            f"in {TAGGER_FILE}."
        )
    if isinstance(head, TaggerConfig) and head.head == "crf":
        return (
            f"transformers has no class for a CRF. {_TAGGER} gives the scores that go into it, so the best tags "
            f"there can differ from ours. The CRF's own scores are in {TAGGER_FILE}."
        )
    if isinstance(head, ReaderConfig) and head.says_yes_or_no:
        return (
            "transformers has no class for yes and no. This reader points to the first [SEP] for yes, and to the "
            "second for no."
        )
    return None

"""Decides what a fine-tuned head becomes in transformers, and what the user of its bundle must be told."""

from collections.abc import Sequence
from typing import Any

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling.head_configs import ClassifierConfig, ReaderConfig, TaggerConfig
from wwm_tf.text.tags import standard_tags

ANSWER_SCRIPT = "answer.py"
_PIPELINE_LETTERS = str.maketrans("SME", "BII")


def obstacle(settings: Settings) -> str | None:
    """Returns why the classes of transformers would give wrong results with this model's head, if they would."""
    match settings.head:
        case TaggerConfig(has_own_layers=True, head=name, lexicon=lexicon):
            return f"transformers has no class for a {lexicon.encoder if lexicon else name} head"
        case TaggerConfig(head="crf", has_character_loss=False):
            return (
                "transformers has no class for a CRF, and this tagger from an earlier version of wwm_tf is wrong "
                "without its CRF (to fix that, train it further with run_ner.py --init_checkpoint)"
            )
        case ReaderConfig(says_yes_or_no=True):
            return "transformers has no class that answers yes or no"
    if settings.head and settings.markers:
        return "The head was trained on text with word markers, which no tokenizer of transformers inserts"
    return None


def head_file(settings: Settings) -> str | None:
    """Returns the file for a head that must be kept out of the reach of transformers."""
    if not obstacle(settings):
        return None
    return locations.TAGGER_FILE if isinstance(settings.head, TaggerConfig) else locations.HEAD_FILE


def config_entries(settings: Settings) -> dict[str, Any]:
    """Returns the keys of config.json that name the head. A head that is kept apart leaves no trace there."""
    match None if obstacle(settings) else settings.head:
        case ClassifierConfig(labels=labels):
            return {"architectures": ["BertForSequenceClassification"], **_label_maps(labels)}
        case TaggerConfig(labels=labels):
            return {"architectures": ["BertForTokenClassification"], **_label_maps(pipeline_tags(labels))}
        case ReaderConfig():
            return {"architectures": ["BertForQuestionAnswering"]}
    return {"architectures": ["BertModel"]}


def pipeline_tags(labels: Sequence[str]) -> list[str]:
    """Renames a tagger's labels to BIO, the only scheme that the pipeline groups. Several may get the same name."""
    renamed = {label: tag[0].translate(_PIPELINE_LETTERS) + tag[1:] for label, tag in standard_tags(labels).items()}
    return [renamed.get(label, label) for label in labels]


def tags_characters(settings: Settings) -> bool:
    return isinstance(settings.head, TaggerConfig) and not settings.head.tags_tokens


def has_answer_script(settings: Settings) -> bool:
    return isinstance(settings.head, ReaderConfig) and not settings.markers


def remark_on_obstacle(settings: Settings) -> str | None:
    if not (cause := obstacle(settings)):
        return None
    return (
        f"{cause}. So the bundle is a BertModel with no head, and a pipeline would add a random one. The trained "
        f"head is in {head_file(settings)}, where wwm_tf finds it."
    )


def advice(settings: Settings, length: int) -> list[str]:
    """Returns how to get our results in transformers, whose tokenizer truncates a text to `length` tokens."""
    head, found = None if obstacle(settings) else settings.head, []
    if isinstance(head, ClassifierConfig):
        found.append(
            f"Call the pipeline with truncation=True, so that it reads at most {length} tokens, as the model does here."
        )
        if head.takes_pairs is not False and head.pair_truncation == "google" and length % 2 == 0:
            found.append("Where both texts of a pair are truncated, transformers may cut them one token differently.")
    elif isinstance(head, TaggerConfig):
        found.append(
            f'Call the pipeline with aggregation_strategy="simple". It ignores the text after {length} tokens, unless '
            "it is also given a stride."
        )
        if not head.tags_tokens:
            found.append(
                "The pipeline takes each character's best tag, and does not check that the tags form whole entities. "
                "That costs a fully trained tagger little F1, but an undertrained one several points."
            )
    if has_answer_script(settings):
        found.append(f"transformers 5 has no question-answering pipeline. Use {ANSWER_SCRIPT} in the bundle.")
    return found


def _label_maps(labels: Sequence[str]) -> dict[str, Any]:
    return {
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: labels.index(label) for label in labels},
    }

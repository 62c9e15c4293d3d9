"""What the PyTorch bundle of MarkBERT, ChineseBERT or exBERT has besides a plain BERT's files."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from wwm_tf.checkpoints import chinesebert_layout, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.io import staging
from wwm_tf.modeling.config import EXTENSION_KEYS, BertConfig
from wwm_tf.text import markers

MARKERS_NOTE, EXTENSION_CONFIG_FILE = "MARKERS.md", "bert_config_ex.json"


def foreign_class(config: BertConfig) -> str | None:
    """Returns the name of the variant if transformers has no class for its encoder."""
    return "exBERT" if config.is_extended else "ChineseBERT" if config.glyph_size else None


def adapt_config(config: dict[str, Any], description: Description) -> dict[str, Any]:
    if variant := foreign_class(description.config):
        # As a "bert", transformers would load it and leave out the variant's own layers.
        config = config | {"model_type": variant.lower()}
    if variant == "ChineseBERT":
        architecture = config["architectures"][0].replace("ForPreTraining", "ForMaskedLM")
        return config | {"architectures": [f"Glyce{architecture}"]}
    return config


def write_extras(folder: str, description: Description, tensors: Mapping[str, np.ndarray]) -> list[str]:
    """Writes the variant's own files, and returns what a user of the bundle must know."""
    config, remarks = description.config, []
    if marking := description.settings.markers:
        staging.write(os.path.join(folder, MARKERS_NOTE), _note_on(marking))
        remarks.append(
            f"The model expects a marker after each word, which its tokenizer does not add: see {MARKERS_NOTE}."
        )
    if config.glyph_size:
        chinesebert_layout.write(folder, tensors, description.known_vocabulary)
        remarks.append(
            "transformers has no class for ChineseBERT. The bundle is for the code of ShannonAI/ChineseBert."
        )
    if config.is_extended:
        sizes = {theirs: getattr(config, ours) for ours, theirs in EXTENSION_KEYS.items()}
        staging.write_json(os.path.join(folder, EXTENSION_CONFIG_FILE), config.to_transformers_dict() | sizes)
        remarks.append(
            "transformers has no class for exBERT. The bundle has the names and configs of cgmhaicenter/exBERT"
            + ("." if config.has_exbert_quirks else ", whose embedding quirks this model was not trained with.")
        )
    return remarks


def _note_on(marking: markers.Markers) -> str:
    which = f"each word that is listed under `markers` in `{locations.SETTINGS_FILE}`" if marking.words else "each word"
    note = (
        f"# Markers\n\nThis is a plain BERT that was trained with a marker token after {which}, the last included. "
        f"The words came from {marking.segmenter}. Insert the markers by id, because the tokenizer may split them:\n\n"
        "```python\nids = [tokenizer.cls_token_id]\nfor word in words:\n"
        "    ids += tokenizer.encode(word, add_special_tokens=False)\n"
        f'    ids.append(tokenizer.convert_tokens_to_ids("{markers.PLAIN_MARKER}"))\n'
        "ids.append(tokenizer.sep_token_id)\n```\n\n"
        "Leave the markers' positions out when you read tags or answers. A tagger takes each character by itself.\n"
    )
    if marking.kind == "pos":
        listed = ", ".join(f"{tag} `{token}`" for tag, token in markers.TAG_MARKERS.items())
        note += f"\nThat marker is only for words of no other class. By Chinese Treebank tag, the rest are: {listed}.\n"
    return note

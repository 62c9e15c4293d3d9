"""Writes a model out as a PyTorch bundle or in Google's released layout, and reads back what it wrote."""

import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wwm_tf.checkpoints import (
    export_folder,
    google_format,
    loading,
    locations,
    names,
    pytorch_format,
    sentence_pooling,
    tokenizer_json,
    transformers_heads,
)
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import WeightsPath
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import staging

RELEASED_PREFIX = "bert_model.ckpt"
READ_BACK = "Its weights, config, vocabulary and settings were read back, and match the source."

# Takes the folder in which a bundle waits, and its source. If it raises, the bundle is not saved.
type BundleCheck = Callable[[str, Description, loading.Loaded], None]

_log = logging.getLogger(__name__)


def to_pytorch(
    description: Description, tensors: Mapping[str, np.ndarray], folder: str, check: BundleCheck | None = None
) -> None:
    """Writes a model to `folder` as a bundle, which transformers, older PyTorch code and wwm_tf can load."""
    if not description.config.is_bert:
        raise UserError(f"{description.name}: is a tagger without BERT. transformers has no class for any part of it.")
    with export_folder.replacing(folder) as staged:
        description = description.with_settings(do_lower_case=description.lower_cases)
        settings, length = description.settings, _tokenizer_length(description)
        if settings.pooling and not settings.head:
            settings.pooling.check_supported(description.name)
        loaded = _load(description, tensors)
        description.write(staged)
        _write_text_handling(staged, description, length)
        remarks = _write_model(staged, description, loaded)
        export_folder.record_contents(staged)

        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(WeightsPath(os.path.join(staged, name), is_pytorch=True), description, loaded, folder)
        if check:
            check(staged, description, loaded)
    for remark in filter(None, [*remarks, transformers_heads.remark_on_obstacle(description)]):
        _log.warning("%s", remark)
    for sentence in transformers_heads.advice(description, length):
        _log.info("%s", sentence)


def to_tensorflow(description: Description, tensors: Mapping[str, np.ndarray], folder: str) -> None:
    """Writes a model to `folder` in the layout of Google's released checkpoints."""
    with export_folder.replacing(folder) as staged:
        loaded = _load(description, tensors)
        if not description.vocabulary:
            _log.warning("%s has no vocabulary, so the copy has none either. Pass --vocab_file.", description.name)
        description.write(staged)
        prefix = os.path.join(staged, RELEASED_PREFIX)
        google_format.write(prefix, loaded.tensors | {"global_step": np.zeros([], np.int64)})
        export_folder.record_contents(staged)
        _check_copy(WeightsPath(prefix, is_pytorch=False), description, loaded, folder)


def _tokenizer_length(description: Description) -> int:
    """Returns the length that transformers is to truncate texts to."""
    settings, positions = description.settings, description.config.max_position_embeddings
    if settings.head:
        return settings.head.bundle_length(settings.max_seq_length, positions)
    return (settings.pooling and settings.pooling.max_length) or positions


def _write_model(folder: str, description: Description, loaded: loading.Loaded) -> list[str]:
    """Writes the config, the weights and the variants' files. Returns the variants' remarks."""
    vocabulary, tensors = description.known_vocabulary, dict(loaded.tensors)
    config = description.config.to_transformers_dict() | _architecture(description, loaded)
    config["pad_token_id"] = vocabulary.ids.get(vocabulary.rules.pad_token, 0)
    remarks = [variant.write_bundle(folder, config, vocabulary, tensors) for variant in description.variants]
    if description.config.variants:  # As a "bert", transformers would load it and leave out the variant's own layers.
        config["model_type"] = description.config.variants[0].name.lower()
    # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
    for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
        staging.write_json(os.path.join(folder, name), config)
    pytorch_format.write(folder, tensors, transformers_heads.tensors_apart(description))
    return remarks


def _write_text_handling(folder: str, description: Description, length: int) -> None:
    """Writes the files that turn a text into the model's inputs, and its outputs into a result."""
    settings = description.settings
    tokenizer_json.write(
        folder,
        description.known_vocabulary,
        description.lower_cases,
        length,
        has_head=settings.head is not None,
        by_character=bool(settings.head and settings.head.splits_characters),
    )
    if settings.pooling and not settings.pooling.unsupported:
        sentence_pooling.write(folder, settings.pooling, description.config.hidden_size, length)
    if script := transformers_heads.script(description):
        staging.write(os.path.join(folder, script[0]), script[1])


def _architecture(description: Description, loaded: loading.Loaded) -> dict[str, Any]:
    if description.settings.head:
        return transformers_heads.config_entries(description)
    if not loaded.missing_heads:
        return {"architectures": ["BertForPreTraining"]}
    return {"architectures": ["BertModel" if names.MASKED_LM in loaded.missing_heads else "BertForMaskedLM"]}


def _load(description: Description, tensors: Mapping[str, np.ndarray]) -> loading.Loaded:
    """Returns the tensors that the model has a place for, after checking their names and shapes."""
    _, loaded = loading.load_whole(description, tensors)
    for scope in loaded.missing_heads:
        _log.warning("%s has no %s, so the copy has none either.", description.name, names.heads()[scope])
    if loaded.has_untrained_masked_lm_head:
        _log.warning("The masked-LM head of %s was never trained. It is copied as it is.", description.name)
    if loaded.unused:
        _log.warning("Left out, as the model has no place for them: %s.", some_of(loaded.unused))
    return loaded


def _check_copy(copy: WeightsPath, description: Description, loaded: loading.Loaded, folder: str) -> None:
    tensors = read_tensors(copy)
    wrong = [
        name
        for name, tensor in loaded.tensors.items()
        if name not in tensors or not pytorch_format.are_equal(tensors[name], tensor)
    ]
    described = Description.read(folder, copy)
    if described.vocabulary != description.vocabulary:
        wrong.append("the vocabulary")
    if described.config.to_transformers_dict() != description.config.to_transformers_dict():
        wrong.append("the config")
    if described.settings.to_dict() != description.settings.to_dict():
        wrong.append("the settings")
    if wrong:
        raise UserError(f"{folder}: {some_of(wrong)} did not read back as written. Nothing was saved.")

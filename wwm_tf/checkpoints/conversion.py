"""Writes a model out as a PyTorch bundle or in Google's released layout, and reads back what it wrote."""

import importlib.resources
import logging
import os
from collections.abc import Callable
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
    variant_bundles,
)
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.checkpoints.opening import StoredModel
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import staging
from wwm_tf.modeling import models
from wwm_tf.modeling.head_configs import TaggerConfig

RELEASED_PREFIX = "bert_model.ckpt"
READ_BACK = "Its weights, config, vocabulary and settings were read back, and match the source."

# Takes the folder in which a bundle waits, and its source. If it raises, the bundle is not saved.
type BundleCheck = Callable[[str, Description, loading.Loaded], None]

_log = logging.getLogger(__name__)


def to_pytorch(source: StoredModel, folder: str, check: BundleCheck | None = None) -> None:
    """Writes `source` to `folder` as a bundle, which transformers, older PyTorch code and wwm_tf can load."""
    if not source.declared.config.is_bert:
        raise UserError(
            f"{source.declared.name}: is a tagger without BERT. transformers has no class for any part of it."
        )
    with export_folder.replacing(folder, source.weights) as staged:
        description = source.description.with_settings(do_lower_case=source.description.lower_cases)
        settings, length = description.settings, _tokenizer_length(description)
        if settings.pooling and not settings.head:
            settings.pooling.check_supported(description.name)
        loaded = _load(source)
        description.write(staged)
        _write_configs(staged, description, loaded)
        _write_text_handling(staged, description, length)
        pytorch_format.write(staged, loaded.tensors, transformers_heads.head_file(settings))
        remarks = variant_bundles.write_extras(staged, description, loaded.tensors)
        export_folder.record_contents(staged)

        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(Weights(os.path.join(staged, name), is_pytorch=True), description, loaded, folder)
        if check:
            check(staged, description, loaded)
    for remark in filter(None, [*remarks, transformers_heads.remark_on_obstacle(settings)]):
        _log.warning("%s", remark)
    if not variant_bundles.foreign_class(description.config):
        for sentence in transformers_heads.advice(settings, length):
            _log.info("%s", sentence)


def to_tensorflow(source: StoredModel, folder: str) -> None:
    """Writes `source` to `folder` in the layout of Google's released checkpoints."""
    with export_folder.replacing(folder, source.weights) as staged:
        description, loaded = source.description, _load(source)
        if not description.vocabulary:
            _log.warning("%s has no vocabulary, so the copy has none either. Pass --vocab_file.", description.name)
        description.write(staged)
        prefix = os.path.join(staged, RELEASED_PREFIX)
        google_format.write(prefix, loaded.tensors | {"global_step": np.zeros([], np.int64)})
        export_folder.record_contents(staged)
        _check_copy(Weights(prefix, is_pytorch=False), description, loaded, folder)


def _tokenizer_length(description: Description) -> int:
    """Returns the length that transformers is to truncate texts to."""
    settings, positions = description.settings, description.config.max_position_embeddings
    if isinstance(settings.head, TaggerConfig):
        # We read a long text in windows, but the pipeline drops what is past this length, entities included.
        return (settings.head.tags_tokens and settings.max_seq_length) or positions
    if settings.head:
        return settings.max_seq_length or min(positions, 512)
    return (settings.pooling and settings.pooling.max_length) or positions


def _write_configs(folder: str, description: Description, loaded: loading.Loaded) -> None:
    vocabulary = description.known_vocabulary
    config = description.config.to_transformers_dict() | _architecture(description, loaded)
    config["pad_token_id"] = vocabulary.ids.get(vocabulary.rules.pad_token, 0)
    config = variant_bundles.adapt_config(config, description)
    # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
    for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
        staging.write_json(os.path.join(folder, name), config)


def _write_text_handling(folder: str, description: Description, length: int) -> None:
    """Writes the files that turn a text into the model's inputs, and its outputs into a result."""
    settings = description.settings
    tokenizer_json.write(
        folder,
        description.known_vocabulary,
        description.lower_cases,
        length,
        has_head=settings.head is not None,
        by_character=transformers_heads.tags_characters(settings),
    )
    if settings.pooling and not settings.pooling.unsupported:
        sentence_pooling.write(folder, settings.pooling, description.config.hidden_size, length)
    if transformers_heads.has_answer_script(settings) and not variant_bundles.foreign_class(description.config):
        script = importlib.resources.files("wwm_tf.checkpoints").joinpath("bundled_answer.py").read_text("utf-8")
        staging.write(os.path.join(folder, transformers_heads.ANSWER_SCRIPT), script)


def _architecture(description: Description, loaded: loading.Loaded) -> dict[str, Any]:
    if description.settings.head:
        return transformers_heads.config_entries(description.settings)
    if not loaded.missing_heads:
        return {"architectures": ["BertForPreTraining"]}
    return {"architectures": ["BertModel" if names.MASKED_LM in loaded.missing_heads else "BertForMaskedLM"]}


def _load(source: StoredModel) -> loading.Loaded:
    """Returns the tensors that the model has a place for, after checking their names and shapes."""
    description, tensors = source.description, source.tensors
    detects_words = f"{names.REPLACED_WORD}output_bias" in tensors
    model = models.build(description.config, description.settings.head, detects_words=detects_words)
    loaded = loading.load(model, tensors, description.name, names.HEADS if description.settings.head else ())
    for scope in loaded.missing_heads:
        _log.warning("%s has no %s, so the copy has none either.", description.name, names.HEADS[scope])
    if loaded.has_untrained_masked_lm_head:
        _log.warning("The masked-LM head of %s was never trained. It is copied as it is.", description.name)
    if loaded.unused:
        _log.warning("Left out, as the model has no place for them: %s.", some_of(loaded.unused))
    return loaded


def _check_copy(copy: Weights, description: Description, loaded: loading.Loaded, folder: str) -> None:
    tensors = loading.read_tensors(copy)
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

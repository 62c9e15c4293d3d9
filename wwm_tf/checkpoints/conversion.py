"""Writes a model out as a PyTorch bundle or in Google's released layout, and checks what it wrote."""

import contextlib
import importlib.util
import logging
import os
from typing import Any

import numpy as np
import tf_keras

from wwm_tf.checkpoints import (
    export_folder,
    google_format,
    loading,
    locations,
    names,
    pytorch_format,
    transformers_check,
    transformers_heads,
    variant_bundles,
)
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import staging
from wwm_tf.modeling import models
from wwm_tf.text import vocabulary

RELEASED_PREFIX = "bert_model.ckpt"
_SPECIAL_TOKENS = {
    "unk_token": vocabulary.UNK,
    "sep_token": vocabulary.SEP,
    "pad_token": vocabulary.PAD,
    "cls_token": vocabulary.CLS,
    "mask_token": vocabulary.MASK,
}

_log = logging.getLogger(__name__)


def to_pytorch(source: Weights, description: Description, folder: str) -> None:
    sizes = description.config
    if not sizes.is_bert:
        raise UserError(f"{description.name}: is a tagger without BERT. transformers has no class for any part of it.")
    can_check = all(map(importlib.util.find_spec, ("torch", "transformers"))) and not (
        sizes.glyph_size or sizes.is_extended
    )
    probing = transformers_check.started_probe() if can_check else contextlib.nullcontext()
    lower_cases = description.lower_cases
    with export_folder.replacing(folder, source) as staged, probing as probe:
        description, model, loaded = _load(source, description)
        description.with_settings(do_lower_case=lower_cases).write(staged)
        config = description.config.to_transformers_dict() | _architecture(description, loaded)
        config["pad_token_id"] = description.known_vocabulary.ids.get(vocabulary.PAD, 0)
        config = variant_bundles.adapt_config(config, description)
        # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
        for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
            staging.write_json(os.path.join(staged, name), config)
        tokenizer_config = _SPECIAL_TOKENS | {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": lower_cases,
            "model_max_length": description.config.max_position_embeddings,
        }
        staging.write_json(os.path.join(staged, locations.TOKENIZER_CONFIG_FILE), tokenizer_config)
        staging.write_json(os.path.join(staged, "special_tokens_map.json"), _SPECIAL_TOKENS)
        pytorch_format.write(staged, loaded.tensors)
        remarks = variant_bundles.write_extras(staged, description, loaded.tensors)
        for remark in filter(None, [*remarks, transformers_heads.remark_on(description.settings.head)]):
            _log.warning("%s", remark)

        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(Weights(os.path.join(staged, name), is_pytorch=True), description, loaded, folder)
        if probe:
            transformers_check.check(probe, staged, model, description.with_settings(markers=None), folder)


def to_tensorflow(source: Weights, description: Description, folder: str) -> None:
    with export_folder.replacing(folder, source) as staged:
        description, _, loaded = _load(source, description)
        if not description.vocabulary:
            _log.warning("%s has no vocabulary, so the copy has none either. Pass --vocab_file.", description.name)
        description.write(staged)
        prefix = os.path.join(staged, RELEASED_PREFIX)
        google_format.write(prefix, loaded.tensors | {"global_step": np.zeros([], np.int64)})
        _check_copy(Weights(prefix, is_pytorch=False), description, loaded, folder)


def _architecture(description: Description, loaded: loading.Loaded) -> dict[str, Any]:
    if description.settings.head:
        return transformers_heads.config_entries(description.settings.head)
    if not loaded.missing_heads:
        return {"architectures": ["BertForPreTraining"]}
    return {"architectures": ["BertModel" if names.MASKED_LM in loaded.missing_heads else "BertForMaskedLM"]}


def _load(source: Weights, description: Description) -> tuple[Description, tf_keras.Model, loading.Loaded]:
    description, tensors = loading.read_model(source, description)
    detects_words = f"{names.REPLACED_WORD}output_bias" in tensors
    model = models.build(description.config, description.settings.head, detects_words=detects_words)
    loaded = loading.load(model, tensors, description.name, names.HEADS if description.settings.head else ())
    for scope in loaded.missing_heads:
        _log.warning("%s has no %s, so the copy has none either.", description.name, names.HEADS[scope])
    if loaded.has_untrained_masked_lm_head:
        _log.warning("The masked-LM head of %s was never trained. It is copied as it is.", description.name)
    if loaded.unused:
        _log.warning("Left out, as the model has no place for them: %s.", some_of(loaded.unused))
    return description, model, loaded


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
    if wrong:
        raise UserError(f"{folder}: {some_of(wrong)} did not read back as written. Nothing was saved.")

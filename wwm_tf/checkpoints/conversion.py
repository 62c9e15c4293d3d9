"""Writes a model out as a PyTorch bundle or in Google's released layout, and checks what it wrote."""

import dataclasses
import importlib.util
import json
import logging
import os
import subprocess
import sys

import numpy as np

from wwm_tf import staging
from wwm_tf.checkpoints import (
    export_folder,
    google_format,
    loading,
    locations,
    names,
    pytorch_format,
    transformers_probe,
)
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.errors import UserError, some_of
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text import vocabulary

RELEASED_PREFIX = "bert_model.ckpt"
_PROBE_TEXT = "全词遮蔽的 BERT，2019 年。"
_STATE_TOLERANCE = 1e-4
_SPECIAL_TOKENS = {
    "unk_token": vocabulary.UNK,
    "sep_token": vocabulary.SEP,
    "pad_token": vocabulary.PAD,
    "cls_token": vocabulary.CLS,
    "mask_token": vocabulary.MASK,
}

_log = logging.getLogger(__name__)


def to_pytorch(source: Weights, description: Description, folder: str) -> None:
    pytorch_format.import_torch(f"Writing {locations.PYTORCH_FILE}")
    tokenizer = description.tokenizer()
    settings = dataclasses.replace(description.settings, do_lower_case=tokenizer.do_lower_case)
    with export_folder.replacing(folder, source) as staged:
        model, loaded = _load(source, description)
        dataclasses.replace(description, settings=settings).write(staged)
        architecture = "BertForPreTraining"
        if loaded.missing_heads:
            architecture = "BertModel" if names.MASKED_LM in loaded.missing_heads else "BertForMaskedLM"
        config = description.config.to_transformers_dict() | {
            "architectures": [architecture],
            "pad_token_id": tokenizer.vocabulary.ids.get(vocabulary.PAD, 0),
        }
        # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
        for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
            staging.write_json(os.path.join(staged, name), config)
        tokenizer_config = _SPECIAL_TOKENS | {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": tokenizer.do_lower_case,
            "model_max_length": description.config.max_position_embeddings,
        }
        staging.write_json(os.path.join(staged, locations.TOKENIZER_CONFIG_FILE), tokenizer_config)
        staging.write_json(os.path.join(staged, "special_tokens_map.json"), _SPECIAL_TOKENS)
        pytorch_format.write(staged, loaded.tensors)

        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(Weights(os.path.join(staged, name), is_pytorch=True), description, loaded, folder)
        if importlib.util.find_spec("transformers"):
            _check_in_transformers(staged, model, description, folder)


def to_tensorflow(source: Weights, description: Description, folder: str) -> None:
    with export_folder.replacing(folder, source) as staged:
        _, loaded = _load(source, description)
        if not description.vocabulary:
            _log.warning("%s has no vocabulary, so the copy has none either. Pass --vocab_file.", description.name)
        description.write(staged)
        prefix = os.path.join(staged, RELEASED_PREFIX)
        google_format.write(prefix, loaded.tensors | {"global_step": np.zeros([], np.int64)})
        _check_copy(Weights(prefix, is_pytorch=False), description, loaded, folder)


def _load(source: Weights, description: Description) -> tuple[BertPretrainer, loading.Loaded]:
    model = BertPretrainer(description.config)
    loaded = loading.load(model, loading.read_tensors(source), description.name)
    for scope in loaded.missing_heads:
        _log.warning("%s has no %s, so the copy has none either.", description.name, names.HEADS[scope])
    if loaded.has_untrained_masked_lm_head:
        _log.warning("The masked-LM head of %s was never trained. It is copied as it is.", description.name)
    if loaded.unused:
        _log.warning("Left out, as no part of a pre-trained BERT: %s.", some_of(loaded.unused))
    return model, loaded


def _check_copy(copy: Weights, description: Description, loaded: loading.Loaded, folder: str) -> None:
    tensors = loading.read_tensors(copy)
    wrong = [
        name
        for name, tensor in loaded.tensors.items()
        if name not in tensors or not np.array_equal(tensors[name], tensor, equal_nan=True)
    ]
    described = Description.read(folder, copy)
    if described.vocabulary != description.vocabulary:
        wrong.append("the vocabulary")
    if described.config.to_transformers_dict() != description.config.to_transformers_dict():
        wrong.append("the config")
    if wrong:
        raise UserError(f"{folder}: {some_of(wrong)} did not read back as written. Nothing was saved.")


def _check_in_transformers(staged: str, model: BertPretrainer, description: Description, folder: str) -> None:
    # -P keeps the script's folder off the module path, where its neighbours could hide other packages.
    command = [sys.executable, "-P", transformers_probe.__file__, staged]
    probe = subprocess.run(command, input=json.dumps(_PROBE_TEXT), capture_output=True, text=True, errors="replace")
    if probe.returncode:
        cause = (probe.stderr.strip().splitlines() or [f"exit status {probe.returncode}"])[-1]
        raise UserError(f"{folder}: transformers could not load the bundle ({cause}). Nothing was saved.")
    theirs = json.loads(probe.stdout.splitlines()[-1])
    our_ids = description.tokenizer().tokenize(_PROBE_TEXT).ids[: description.config.max_position_embeddings - 2]
    if theirs["ids"][1:-1] != our_ids.tolist():
        raise UserError(f"{folder}: transformers tokenizes {_PROBE_TEXT!r} differently. Nothing was saved.")
    ids = np.array([theirs["ids"]], np.int32)
    ours = model.encoder({"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)})
    gap = np.abs(ours[-1][0].numpy() - theirs["states"]).max()
    if not gap <= _STATE_TOLERANCE * max(1.0, np.abs(theirs["states"]).max()):  # Also false for NaN.
        raise UserError(f"{folder}: transformers computes other states (off by {gap:.2g}). Nothing was saved.")
    _log.info("transformers loads it and computes the same states: the largest difference is %.1e.", gap)

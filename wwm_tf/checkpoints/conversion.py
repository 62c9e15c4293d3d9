"""Writes a model out as a PyTorch bundle or in Google's released layout, and checks what it wrote."""

import contextlib
import dataclasses
import importlib.util
import logging
import os
from collections.abc import Iterator

import numpy as np

from wwm_tf import files
from wwm_tf.checkpoints import google_format, loading, locations, names, pytorch_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.errors import UserError, some_of
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text import vocabulary

RELEASED_PREFIX = "bert_model.ckpt"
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
    with _replacing(folder, source, description, own_weights=locations.SAFETENSORS_FILE) as staging:
        model, loaded = _load(source, description)
        dataclasses.replace(description, settings=settings).write(staging)
        architecture = "BertForPreTraining"
        if loaded.missing_heads:
            architecture = "BertModel" if names.MASKED_LM in loaded.missing_heads else "BertForMaskedLM"
        config = description.config.to_transformers_dict() | {
            "architectures": [architecture],
            "pad_token_id": tokenizer.vocabulary.ids.get(vocabulary.PAD, 0),
        }
        # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
        for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
            files.write_json(os.path.join(staging, name), config)
        tokenizer_config = _SPECIAL_TOKENS | {
            "tokenizer_class": "BertTokenizer",
            "do_lower_case": tokenizer.do_lower_case,
            "model_max_length": description.config.max_position_embeddings,
        }
        files.write_json(os.path.join(staging, locations.TOKENIZER_CONFIG_FILE), tokenizer_config)
        files.write_json(os.path.join(staging, "special_tokens_map.json"), _SPECIAL_TOKENS)
        pytorch_format.write(staging, loaded.tensors)

        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(Weights(os.path.join(staging, name), is_pytorch=True), description, loaded, folder)
        if importlib.util.find_spec("transformers"):
            _check_in_transformers(staging, model, description, folder)


def to_tensorflow(source: Weights, description: Description, folder: str) -> None:
    with _replacing(folder, source, description, own_weights=RELEASED_PREFIX) as staging:
        _, loaded = _load(source, description)
        description.write(staging)
        prefix = os.path.join(staging, RELEASED_PREFIX)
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


@contextlib.contextmanager
def _replacing(folder: str, source: Weights, description: Description, own_weights: str) -> Iterator[str]:
    """A staging folder whose files move into `folder` if all goes well. Only an earlier export is replaced."""
    if files.exists(folder) and not files.is_folder(folder):
        raise UserError(f"{folder}: is a file. Name a folder for the converted model.")
    present = locations.weights_in(folder)
    is_ours = files.exists(os.path.join(folder, locations.SETTINGS_FILE))
    if present and (
        not is_ours
        or os.path.basename(present.path) != own_weights
        or files.canonical(folder) == files.canonical(source.folder)
    ):
        raise UserError(f"{folder}: already holds a model ({os.path.basename(present.path)}). Name another folder.")
    with files.staging_folder(folder) as staging:
        yield staging
        written = files.names_in(staging)
        if not is_ours and (clashes := set(written) & set(files.names_in(folder))):
            raise UserError(f"{folder}: already holds {some_of(clashes)}. Name another folder.")
        files.make_folder(folder)
        if is_ours:
            description.remove_stale_vocabulary(folder)
        for name in written:
            files.publish(os.path.join(staging, name), os.path.join(folder, name))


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


def _check_in_transformers(staging: str, model: BertPretrainer, description: Description, folder: str) -> None:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    text = "全词遮蔽的 BERT，2019 年。"
    their_ids = transformers.AutoTokenizer.from_pretrained(staging)(text)["input_ids"]
    if their_ids[1:-1] != description.tokenizer().tokenize(text).ids.tolist():
        raise UserError(f"{folder}: transformers tokenizes {text!r} differently. Nothing was saved.")
    ids = np.array([their_ids[: description.config.max_position_embeddings]], np.int32)
    ours = model.encoder({"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)})
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(staging)(torch.tensor(ids).long()).last_hidden_state
    gap = float(np.abs(ours[-1].numpy() - theirs.numpy()).max())
    if not gap <= _STATE_TOLERANCE * max(1.0, float(theirs.abs().max())):
        raise UserError(f"{folder}: transformers computes other states (off by {gap:.2g}). Nothing was saved.")
    _log.info("transformers loads it and computes the same states, within %.0e.", max(gap, 1e-7))

"""Writes a model as a PyTorch bundle or in the layout of Google's releases, and checks the copy by reading it back."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from wwm_tf.checkpoints import (
    google_format,
    locations,
    model_card,
    names,
    provenance,
    pytorch_format,
    tokenizer_json,
    transformers_heads,
)
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.loading import Loaded, load_whole
from wwm_tf.checkpoints.locations import WeightsPath
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files, formats, staging

READ_BACK = "Its weights, config, vocabulary and settings were read back, and match the source."

# It takes the staging folder of a bundle, and the source model. If it raises an error, the bundle is not saved.
type BundleCheck = Callable[[str, Description, Loaded], None]

_log = logging.getLogger(__name__)


def to_pytorch(
    description: Description, tensors: Mapping[str, np.ndarray], folder: str, check: BundleCheck | None = None
) -> None:
    """Writes a model to `folder` as a bundle, which transformers, older PyTorch code and wwm_tf can load."""
    if not description.config.is_bert:
        raise UserError(f"{description.name}: is a tagger without BERT. transformers has no class for any part of it.")
    with _replacing(folder) as staged:
        description, loaded, length = write_bundle(staged, description, tensors)
        if model_card.FILE not in set(_files_in(folder)) - _earlier_export(folder):  # The user's own card stays.
            model_card.write_for_bundle(
                staged, description, not description.settings.head and loaded.fills_masks, length
            )
        _record(staged, description)
        for name in (locations.SAFETENSORS_FILE, locations.PYTORCH_FILE):
            _check_copy(WeightsPath(os.path.join(staged, name), is_pytorch=True), description, loaded, folder)
        if check:
            check(staged, description, loaded)
    transformers_heads.report(description, length)


def write_bundle(
    folder: str, description: Description, tensors: Mapping[str, np.ndarray]
) -> tuple[Description, Loaded, int]:
    """Writes a bundle's files, unchecked. Returns the model as it was written, and the tokenizer's length."""
    description = description.with_settings(do_lower_case=description.lower_cases)
    if (pooling := description.settings.pooling) and not description.settings.head:
        pooling.check_supported(description.name)
    description, tensors = transformers_heads.adapted(description, tensors)
    loaded = _load(description, tensors)
    description.write(folder)
    length = _write_text_handling(folder, description)
    for remark in filter(None, _write_model(folder, description, loaded)):
        _log.warning("%s", remark)
    return description, loaded, length


def to_tensorflow(description: Description, tensors: Mapping[str, np.ndarray], folder: str) -> None:
    """Writes a model to `folder` in the layout of Google's released checkpoints."""
    with _replacing(folder) as staged:
        loaded = _load(description, tensors)
        if not description.vocabulary:
            _log.warning("%s has no vocabulary, so the copy has none either. Pass --vocab_file.", description.name)
        description.write(staged)
        prefix = os.path.join(staged, "bert_model.ckpt")
        google_format.write(prefix, loaded.tensors | {"global_step": np.zeros([], np.int64)})
        _record(staged, description)
        _check_copy(WeightsPath(prefix, is_pytorch=False), description, loaded, folder)


def _write_model(folder: str, description: Description, loaded: Loaded) -> list[str]:
    """Writes the config, the weights and the variants' files. Returns the variants' remarks."""
    vocabulary, tensors = description.known_vocabulary, dict(loaded.tensors)
    config = description.config.to_transformers_dict() | transformers_heads.config_entries(description, loaded)
    config["pad_token_id"] = vocabulary.ids.get(vocabulary.rules.pad_token, 0)
    remarks = [variant.write_bundle(folder, config, vocabulary, tensors) for variant in description.variants]
    if description.config.variants:  # As a "bert", transformers would load it and leave out the variant's own layers.
        config["model_type"] = description.config.variants[0].name.lower()
    # PyTorch code reads either name, and takes a bare "gelu" in both for the erf form.
    for name in (locations.TRANSFORMERS_CONFIG_FILE, locations.GOOGLE_CONFIG_FILE):
        staging.write_json(os.path.join(folder, name), config)
    pytorch_format.write(folder, tensors, transformers_heads.tensors_apart(description))
    return remarks


def _write_text_handling(folder: str, description: Description) -> int:
    """Writes the files that turn a text into inputs, and outputs into a result. Returns the tokenizer's length."""
    settings, positions = description.settings, description.config.max_position_embeddings
    head, pooling = settings.head, settings.pooling
    length = (pooling and pooling.max_length) or positions
    if head:
        length = head.bundle_length(settings.max_seq_length, positions)
    tokenizer_json.write(folder, description.known_vocabulary, description.lower_cases, length, head)
    if pooling and not pooling.unsupported:
        pooling.write(folder, description.config.hidden_size, length)
    if script := transformers_heads.script(description):
        staging.write(os.path.join(folder, script[0]), script[1])
    return length


def _load(description: Description, tensors: Mapping[str, np.ndarray]) -> Loaded:
    """Returns the tensors that the model has a place for, after checking their names and shapes."""
    _, loaded = load_whole(description, tensors)
    for scope in loaded.missing_heads:
        _log.warning("%s has no %s, so the copy has none either.", description.name, names.heads()[scope])
    if loaded.has_untrained_masked_lm_head:
        _log.warning("The masked-LM head of %s was never trained. It is copied as it is.", description.name)
    if loaded.unused:
        _log.warning("These tensors are left out, because the model has no place for them: %s.", some_of(loaded.unused))
    return loaded


def _check_copy(copy: WeightsPath, description: Description, loaded: Loaded, folder: str) -> None:
    copied, described = read_tensors(copy), Description.read(folder, copy)
    matches = {name: pytorch_format.are_equal(copied.get(name, ()), own) for name, own in loaded.tensors.items()}
    matches["the vocabulary"] = described.vocabulary == description.vocabulary
    matches["the config"] = described.config.to_transformers_dict() == description.config.to_transformers_dict()
    matches["the settings"] = described.settings.to_dict() == description.settings.to_dict()
    if wrong := [name for name, is_same in matches.items() if not is_same]:
        raise UserError(f"{folder}: {some_of(wrong)} did not read back as written. Nothing was saved.")


@contextlib.contextmanager
def _replacing(folder: str) -> Iterator[str]:
    """Yields a staging folder whose files then move into `folder`. They may replace only an unchanged export."""
    if files.exists(folder) and not files.is_folder(folder):
        raise UserError(f"{folder}: is a file. Name a folder for the converted model.")
    replaceable = _earlier_export(folder)
    if present := locations.weights_in(folder):
        name = os.path.basename(present.path)
        if not replaceable & {name, f"{name}.index"}:
            raise UserError(f"{folder}: already holds a model ({name}). Name another folder.")
    with staging.folder_for(folder) as staged:
        yield staged
        written = _files_in(staged)
        if clashes := set(written) & set(_files_in(folder)) - replaceable:
            raise UserError(f"{folder}: already holds {some_of(clashes)}. Name another folder.")
        for name in replaceable.difference(written):
            files.remove(os.path.join(folder, name))
        for name in written:
            files.make_folder(os.path.dirname(os.path.join(folder, name)))
            staging.publish(os.path.join(staged, name), os.path.join(folder, name))


def _record(staged: str, description: Description) -> None:
    """Adds the model's provenance to the settings file, and each file's digest, so that a later change is noticed."""
    path = os.path.join(staged, locations.SETTINGS_FILE)
    others = [name for name in _files_in(staged) if name != locations.SETTINGS_FILE]
    digests = {name: files.digest(os.path.join(staged, name)) for name in others}
    formats.write(path, formats.read(path) | {provenance.KEY: vars(description.provenance), "exported": digests})


def _earlier_export(folder: str) -> set[str]:
    """Returns the files that an earlier export wrote, and that have not changed since."""
    path = os.path.join(folder, locations.SETTINGS_FILE)
    digests = formats.read(path).get("exported") if files.exists(path) else None
    if not isinstance(digests, dict):
        return set()
    listed = digests.keys() & _files_in(folder)
    unchanged = {name for name in listed if files.digest(os.path.join(folder, name)) == digests[name]}
    return unchanged | {locations.SETTINGS_FILE}


def _files_in(folder: str) -> list[str]:
    """Lists the files of a folder and of its subfolders. A bundle has no deeper ones."""
    found = []
    for name in files.names_in(folder):
        found += [f"{name}/{inner}" for inner in files.names_in(os.path.join(folder, name))] or [name]
    return found

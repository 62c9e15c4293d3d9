"""Reads and writes PyTorch weights: model.safetensors and pytorch_model.bin."""

import os
import re
from collections.abc import Mapping
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy the type bfloat16, which a safetensors file may hold.)
import numpy as np
import safetensors.numpy

from wwm_tf.checkpoints import locations, names, torch_file
from wwm_tf.checkpoints.heads import head_files
from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.modeling.variant import variant_types

_TASK_TYPES = "bert.embeddings.task_type_embeddings.weight"
_TOKEN_TYPES = "bert.embeddings.token_type_embeddings.weight"


def read(path: str) -> dict[str, np.ndarray]:
    """Returns the tensors of one file, or of the shards that an index file lists, as float32 under Google's names."""
    folder, state = os.path.dirname(path), {}
    for file in locations.WeightsPath(path, is_pytorch=True).data_files():
        for name, tensor in (read_safetensors if file.endswith(".safetensors") else torch_file.read)(file).items():
            # DataParallel adds a prefix, a bare BertModel leaves one out, and ERNIE has its own.
            name = re.sub(r"^(ernie\.)?(?=(embeddings|encoder|pooler)\.)", "bert.", name.removeprefix("module."))
            if not name.endswith(("position_ids", "token_type_ids")):
                state[name] = tensor.astype(np.float32, copy=False)
    task_types = state.pop(_TASK_TYPES, None)
    if task_types is not None and _TOKEN_TYPES in state and locations.transformers_config(folder).get("use_task_id"):
        state[_TOKEN_TYPES] = state[_TOKEN_TYPES] + task_types[0]  # ERNIE 3.0 adds this row to every token.
    for alias, name in names.tied().items():
        if alias in state:
            tensor = state.pop(alias)
            # Some releases of transformers leave an unused decoder bias of zeros in the file.
            if not are_equal(state.setdefault(name, tensor), tensor) and tensor.any():
                raise UserError(f"{path}: {alias} differs from {name}. BERT ties them; this model does not.")
    tensors = dict(names.to_google(name, tensor) for name, tensor in state.items())
    for kind in variant_types():
        kind.read_bundle(folder, tensors)
    for head_path in filter(files.exists, (os.path.join(folder, name) for name in head_files())):
        tensors |= read_safetensors(head_path)
    return tensors


def write(folder: str, tensors: Mapping[str, np.ndarray], apart: Mapping[str, tuple[str, ...]] | None = None) -> None:
    """Writes both files from tensors under Google's names. `apart` maps other files to the scopes that go there."""
    rest = dict(tensors)
    for file, scopes in (apart or {}).items():
        if head := {name: rest.pop(name) for name in tensors if name.startswith(scopes)}:
            write_safetensors(os.path.join(folder, file), head)
    arrays = dict(names.to_pytorch(name, tensor) for name, tensor in rest.items())
    state = dict(arrays)
    if "cls.predictions.bias" in state:
        state |= {alias: state[name] for alias, name in names.tied().items() if name in state}
    if sum(name.startswith("cls.predictions.bias") for name in state) > 1:  # Then no decoder has a bias of its own.
        del state["cls.predictions.decoder.bias"]
    write_safetensors(os.path.join(folder, locations.SAFETENSORS_FILE), arrays, {"format": "pt"})
    torch_file.write(os.path.join(folder, locations.PYTORCH_FILE), state)


def are_equal(first: Any, second: Any) -> bool:
    """Compares two arrays, and counts NaN as equal to NaN. That comparison is slow, so it is tried second."""
    return np.array_equal(first, second) or np.array_equal(first, second, equal_nan=True)


def write_safetensors(path: str, arrays: dict[str, np.ndarray], metadata: dict[str, str] | None = None) -> None:
    with open(path, "wb"):
        usual_mode = os.stat(path).st_mode  # The library would let only its owner read the file.
    try:
        safetensors.numpy.save_file(arrays, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(None, first_line(error).rpartition(": ")[2].partition(" (os error")[0], path) from None
    os.chmod(path, usual_mode)


def read_safetensors(path: str) -> dict[str, np.ndarray]:
    try:
        with files.local_copy(path) as local:
            return safetensors.numpy.load_file(local)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None

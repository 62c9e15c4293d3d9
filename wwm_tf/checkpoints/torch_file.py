"""Reads and writes the files of torch.save, such as pytorch_model.bin, without PyTorch.

Such a file holds a pickle that describes the tensors, and flat arrays of numbers, which PyTorch calls storages.
Since PyTorch 1.6 they are the members of a zip. Before that they followed each other in one stream.
"""

import itertools
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterable, Mapping
from typing import IO

import ml_dtypes  # noqa: F401  (It teaches NumPy the name bfloat16.)
import numpy as np

from wwm_tf.checkpoints import torch_pickle
from wwm_tf.checkpoints.torch_pickle import Storage, Tensor
from wwm_tf.errors import UserError
from wwm_tf.io import files

_OLD_FORM_START = (0x1950A86A20F9469CFC6C, 1001)  # The magic number and the version.
_ALIGNMENT = 64  # transformers maps the file into memory, and PyTorch aligns storages to this many bytes.
_ZIP_HEADER_BYTES, _PADDING_FIELD = 30, struct.Struct("<2sH")
# Compression and shared storages let tensors be larger than their file, but a damaged size must not exhaust memory.
_MAX_GROWTH, _FREE_BYTES = 32, 64 << 20

type _Contents = tuple[dict[str, Tensor], dict[Storage, np.ndarray]]


def read(path: str) -> dict[str, np.ndarray]:
    """Returns the tensors by name, in their stored types. Tensors that share a storage share memory here too."""
    with files.local_copy(path) as local, files.open_binary(local) as stream:
        most_bytes = _MAX_GROWTH * os.path.getsize(local) + _FREE_BYTES
        is_zip = stream.read(2) == b"PK"
        stream.seek(0)
        try:
            tensors, storages = (_read_zip if is_zip else _read_old_form)(stream, most_bytes)
            return {name: _view(tensor, storages[tensor.storage]) for name, tensor in tensors.items()}
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        except Exception:  # Unpickling and unzipping can raise nearly anything.
            raise UserError(f"{path}: cut short or damaged. Download or copy it again.") from None


def write(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes the zip form. Names that refer to the same array share one storage, as tied weights do."""
    distinct = {id(array): array for array in arrays.values()}
    storages = {
        identity: Storage(array.dtype.name, str(key), array.size)
        for key, (identity, array) in enumerate(distinct.items())
    }
    tensors = {name: Tensor.contiguous(storages[id(array)], array.shape) for name, array in arrays.items()}
    members = itertools.chain(
        {"data.pkl": torch_pickle.dump(tensors), "byteorder": b"little", "version": b"3\n"}.items(),
        ((f"data/{storages[identity].key}", array.tobytes()) for identity, array in distinct.items()),
    )
    with open(path, "wb") as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members:
            member = zipfile.ZipInfo(f"archive/{name}")
            padding = -(stream.tell() + _ZIP_HEADER_BYTES + len(member.filename) + _PADDING_FIELD.size) % _ALIGNMENT
            member.extra = _PADDING_FIELD.pack(b"FB", padding) + bytes(padding)
            archive.writestr(member, content)


def _read_zip(stream: IO[bytes], most_bytes: int) -> _Contents:
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        if f"{folder}/data.pkl" not in names:
            raise UserError("is a zip, but not one that torch.save wrote.")
        if f"{folder}/byteorder" in names:
            with archive.open(f"{folder}/byteorder") as member:
                _check_byte_order(member.read(16) == b"little")
        with archive.open(f"{folder}/data.pkl") as member:
            tensors = torch_pickle.load_tensors(member)
            if member.read(1):  # Reading to the end also verifies the member's checksum.
                raise ValueError("data follows the pickle")
        storages = {}
        for storage in _storages_of(tensors.values(), most_bytes):
            with archive.open(name := f"{folder}/data/{storage.key}") as member:
                if archive.getinfo(name).file_size != storage.size * np.dtype(storage.dtype).itemsize:
                    raise ValueError("a storage has another size than the pickle says")
                storages[storage] = _read_storage(storage, member.readinto)  # type: ignore[attr-defined]
        return tensors, storages


def _read_old_form(stream: IO[bytes], most_bytes: int) -> _Contents:
    if (torch_pickle.load(stream), torch_pickle.load(stream)) != _OLD_FORM_START:
        raise ValueError("not a file of torch.save")
    _check_byte_order(torch_pickle.load(stream)["little_endian"])
    tensors = torch_pickle.load_tensors(stream)
    by_key = {storage.key: storage for storage in _storages_of(tensors.values(), most_bytes)}
    storages = {}
    for key in torch_pickle.load(stream):
        storage = by_key.pop(key)
        if int.from_bytes(stream.read(8), "little") != storage.size:
            raise ValueError("a storage has another size than the pickle says")
        storages[storage] = _read_storage(storage, stream.readinto)  # type: ignore[attr-defined]
    return tensors, storages


def _check_byte_order(is_little_endian: bool) -> None:
    if not is_little_endian:
        raise UserError("was saved on a big-endian machine, or is damaged. Save it again as model.safetensors.")


def _storages_of(tensors: Iterable[Tensor], most_bytes: int) -> list[Storage]:
    """Returns each storage once, after checking that the tensors and their storages fit the limit."""
    storages: dict[Storage, None] = {}
    total = 0
    for tensor in tensors:
        numbers = math.prod(tensor.shape) + (0 if tensor.storage in storages else tensor.storage.size)
        total += numbers * np.dtype(tensor.storage.dtype).itemsize
        storages[tensor.storage] = None
    if total > most_bytes:
        raise UserError(f"describes tensors that are over {_MAX_GROWTH} times the file's size, so it is damaged.")
    return list(storages)


def _read_storage(storage: Storage, read_into: Callable[[np.ndarray], int]) -> np.ndarray:
    numbers = np.empty(storage.size, storage.dtype)
    if read_into(numbers.view(np.uint8)) != numbers.nbytes:
        raise EOFError
    return numbers


def _view(tensor: Tensor, numbers: np.ndarray) -> np.ndarray:
    if 0 in tensor.shape:
        return np.empty(tensor.shape, numbers.dtype)
    last = tensor.offset + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
    if last >= numbers.size:
        raise ValueError("a tensor reaches past its storage")
    strides = [stride * numbers.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, numbers.dtype, numbers.view(np.uint8), tensor.offset * numbers.itemsize, strides)

"""Reads and writes the files of torch.save, such as pytorch_model.bin, without PyTorch.

Such a file holds a pickle that describes the tensors, and flat arrays of numbers, which PyTorch calls storages.
Since PyTorch 1.6 they are the members of a zip. Before that they followed each other in one stream. Loading the
pickle gives plain descriptions of tensors, and runs no code.
"""

import collections
import io
import itertools
import math
import os
import pickle
import pickletools
import struct
import zipfile
from collections.abc import Collection, Mapping
from typing import IO, Any, NamedTuple

import ml_dtypes  # noqa: F401  (It teaches NumPy the name bfloat16.)
import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files

_OLD_FORM_START = (0x1950A86A20F9469CFC6C, 1001)  # The magic number and the version.
_ALIGNMENT = 64  # transformers maps the file into memory, and PyTorch aligns storages to this many bytes.
_ZIP_HEADER_BYTES, _PADDING_FIELD = 30, struct.Struct("<2sH")
# Compression and shared storages let tensors be larger than their file, but a damaged size must not exhaust memory.
_MAX_GROWTH, _FREE_BYTES = 32, 64 << 20
_MAX_PICKLE_BYTES, _MAX_INSTRUCTIONS = 4 << 20, 100_000  # This is enough for 3,000 tensors. BERT-large has 400.
_FLOATS = {"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16"}
_INTEGERS = {"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8", "Bool": "bool"}
_DTYPES = {f"{name}Storage": dtype for name, dtype in (_FLOATS | _INTEGERS).items()}
_ADVICE = "Save the weights alone, with torch.save(model.state_dict(), path)."

type _Contents = tuple[dict[str, Tensor], dict[Storage, np.ndarray]]


class Storage(NamedTuple):
    dtype: str
    key: str
    size: int  # It counts numbers, not bytes, as a tensor's offset and strides do.

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize


class Tensor(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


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
    keys, tensors = {identity: str(key) for key, identity in enumerate(distinct)}, {}
    for name, array in arrays.items():
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
        tensors[name] = Tensor(Storage(array.dtype.name, keys[id(array)], array.size), 0, array.shape, strides)
    members = itertools.chain(
        {"data.pkl": dump_pickle(tensors), "byteorder": b"little", "version": b"3\n"}.items(),
        ((f"data/{keys[identity]}", array.tobytes()) for identity, array in distinct.items()),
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
            tensors = _load_tensors(member)
            if member.read(1):  # Reading to the end also verifies the member's checksum.
                raise ValueError("data follows the pickle")
        storages = {}
        for storage in _storages_of(tensors.values(), most_bytes):
            with archive.open(name := f"{folder}/data/{storage.key}") as member:
                storages[storage] = _read_storage(storage, member, archive.getinfo(name).file_size)
        return tensors, storages


def _read_old_form(stream: IO[bytes], most_bytes: int) -> _Contents:
    if (_load(stream), _load(stream)) != _OLD_FORM_START:
        raise ValueError("not a file of torch.save")
    _check_byte_order(_load(stream)["little_endian"])
    tensors = _load_tensors(stream)
    by_key = {storage.key: storage for storage in _storages_of(tensors.values(), most_bytes)}
    storages = {}
    for key in _load(stream):
        storage = by_key.pop(key)
        stored_size = int.from_bytes(stream.read(8), "little")
        storages[storage] = _read_storage(storage, stream, stored_size * storage.item_bytes)
    return tensors, storages


def _check_byte_order(is_little_endian: bool) -> None:
    if not is_little_endian:
        raise UserError("was saved on a big-endian machine, or is damaged. Save it again as model.safetensors.")


def _storages_of(tensors: Collection[Tensor], most_bytes: int) -> list[Storage]:
    """Returns each storage once, after checking that the tensors and their storages fit the limit."""
    storages = list(dict.fromkeys(tensor.storage for tensor in tensors))
    tensor_bytes = sum(math.prod(tensor.shape) * tensor.storage.item_bytes for tensor in tensors)
    if tensor_bytes + sum(storage.size * storage.item_bytes for storage in storages) > most_bytes:
        raise UserError(f"describes tensors that are over {_MAX_GROWTH} times the file's size, so it is damaged.")
    return storages


def _read_storage(storage: Storage, stream: Any, stored_bytes: int) -> np.ndarray:
    numbers = np.empty(storage.size, storage.dtype)
    if stored_bytes != numbers.nbytes or stream.readinto(numbers.view(np.uint8)) != numbers.nbytes:
        raise ValueError("a storage has another size than the pickle says")
    return numbers


def _view(tensor: Tensor, numbers: np.ndarray) -> np.ndarray:
    if 0 in tensor.shape:
        return np.empty(tensor.shape, numbers.dtype)
    last = tensor.offset + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
    if last >= numbers.size:
        raise ValueError("a tensor reaches past its storage")
    strides = [stride * numbers.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, numbers.dtype, numbers.view(np.uint8), tensor.offset * numbers.itemsize, strides)


class _TensorUnpickler(pickle.Unpickler):
    """A pickle can call only what `find_class` returns, and that is never anything imported by its name."""

    def find_class(self, module: str, name: str) -> Any:
        # The functions are made anew each time, because a pickle can also set attributes on what it is given.
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments[:4], *arguments[6:])  # Skips requires_grad and hooks.
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, requires_grad, hooks: tensor
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return _DTYPES[name]
        wanted = f"{module}.{name}"[:80]
        raise UserError(f"holds {wanted!r}, which is not a plain tensor. Code is never run from a file. {_ADVICE}")

    def persistent_load(self, identifier: Any) -> Storage:
        kind, dtype, key, _device, size, *view = identifier  # Only files from before 2018 have views of storages.
        if kind != "storage" or dtype not in _DTYPES.values() or type(key) is not str or any(view):
            raise ValueError("not a storage")
        return Storage(dtype, key, *_counts([size]))


def _load(stream: IO[bytes]) -> Any:
    """Loads one pickle, and leaves the stream just after it."""
    start, content = stream.tell(), io.BytesIO(stream.read(_MAX_PICKLE_BYTES))
    # The unpickler allocates what sizes and indexes ask for, so they are checked first.
    for count, (instruction, argument, _) in enumerate(pickletools.genops(content)):
        if count > _MAX_INSTRUCTIONS:
            raise UserError(f"holds far more objects than a BERT has tensors. {_ADVICE}")
        if instruction.name.endswith("PUT") and argument > _MAX_INSTRUCTIONS:  # type: ignore[operator]
            raise ValueError("an index is out of range")
    stream.seek(start + content.tell())
    content.seek(0)
    return _TensorUnpickler(content, encoding="utf-8").load()  # The encoding is that of Python 2's strings.


def _load_tensors(stream: IO[bytes]) -> dict[str, Tensor]:
    content = _load(stream)
    if not isinstance(content, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in content.items()
    ):
        raise UserError(f"holds more than a plain dictionary of tensors. {_ADVICE}")
    return dict(content)


def dump_pickle(tensors: Mapping[str, Tensor]) -> bytes:
    """Writes the instructions one by one, because the pickle module would want to import PyTorch's functions."""
    storage_types = {dtype: name for name, dtype in _DTYPES.items()}

    def plain(*values: object) -> bytes:  # It leaves out each pickle's first and last instruction.
        return b"".join(pickletools.optimize(pickle.dumps(value, protocol=2))[2:-1] for value in values)

    def named(module: str, name: str) -> bytes:
        return pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def as_tuple(*items: bytes) -> bytes:
        return pickle.MARK + b"".join(items) + pickle.TUPLE

    no_hooks = named("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE
    content = [pickle.PROTO, bytes([2]), pickle.EMPTY_DICT]
    for name, ((dtype, key, size), offset, shape, strides) in tensors.items():
        storage = as_tuple(plain("storage"), named("torch", storage_types[dtype]), plain(key, "cpu", size))
        arguments = as_tuple(storage, pickle.BINPERSID, plain(offset, shape, strides, False), no_hooks)
        content += [plain(name), named("torch._utils", "_rebuild_tensor_v2"), arguments, pickle.REDUCE, pickle.SETITEM]
    return b"".join([*content, pickle.STOP])


def _tensor(storage: Any, offset: Any, shape: Any, strides: Any, flags: Any = None) -> Tensor:
    if flags and any(flags.values()):  # They say that the stored numbers are to be negated or conjugated.
        raise UserError("holds a lazily negated tensor. Save the weights again after calling resolve_neg() on each.")
    if not isinstance(storage, Storage) or len(shape) != len(strides):
        raise ValueError("not a tensor")
    return Tensor(storage, _counts([offset])[0], _counts(shape), _counts(strides))


def _counts(values: Any) -> tuple[int, ...]:
    if not all(type(value) is int and 0 <= value < 2**63 for value in values):
        raise ValueError("not a size")
    return tuple(values)

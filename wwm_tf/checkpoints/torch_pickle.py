"""The pickle inside a file of torch.save. Loading it gives plain descriptions of tensors, and runs no code."""

import collections
import io
import math
import pickle
import pickletools
from collections.abc import Mapping
from typing import IO, Any, NamedTuple, Self

from wwm_tf.errors import UserError

MAX_BYTES, MAX_INSTRUCTIONS = 4 << 20, 100_000  # Enough for about 3,000 tensors. BERT-large has 400.
_DTYPES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ShortStorage": "int16",
    "CharStorage": "int8",
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
}
_WAY_OUT = "Save the weights alone, with torch.save(model.state_dict(), path)."


class Storage(NamedTuple):
    dtype: str
    key: str
    size: int  # In numbers, as are a tensor's offset and strides.


class Tensor(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def contiguous(cls, storage: Storage, shape: tuple[int, ...]) -> Self:
        return cls(storage, 0, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


class _TensorUnpickler(pickle.Unpickler):
    """A pickle can call only what `find_class` returns, and that is never anything imported by its name."""

    def find_class(self, module: str, name: str) -> Any:
        # The functions are made anew each time, because a pickle can also set attributes on what it is given.
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, requires_grad, hooks: tensor
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return _DTYPES[name]
        wanted = f"{module}.{name}"[:80]
        raise UserError(f"holds {wanted!r}, which is not a plain tensor. Code is never run from a file. {_WAY_OUT}")

    def persistent_load(self, identifier: Any) -> Storage:
        kind, dtype, key, _device, size, *view = identifier  # Only files from before 2018 have views of storages.
        if kind != "storage" or dtype not in _DTYPES.values() or type(key) is not str or any(view):
            raise ValueError("not a storage")
        return Storage(dtype, key, *_counts([size]))


def load(stream: IO[bytes]) -> Any:
    """Loads one pickle, and leaves the stream just after it."""
    start, content = stream.tell(), io.BytesIO(stream.read(MAX_BYTES))
    # The unpickler allocates what sizes and indexes ask for, so they are checked first.
    for count, (instruction, argument, _) in enumerate(pickletools.genops(content)):
        if count > MAX_INSTRUCTIONS:
            raise UserError(f"holds far more objects than a BERT has tensors. {_WAY_OUT}")
        if instruction.name.endswith("PUT") and argument > MAX_INSTRUCTIONS:  # type: ignore[operator]
            raise ValueError("an index is out of range")
    stream.seek(start + content.tell())
    content.seek(0)
    return _TensorUnpickler(content, encoding="utf-8").load()  # The encoding is that of Python 2's strings.


def load_tensors(stream: IO[bytes]) -> dict[str, Tensor]:
    content = load(stream)
    if not isinstance(content, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in content.items()
    ):
        raise UserError(f"holds more than a plain dictionary of tensors. {_WAY_OUT}")
    return dict(content)


def dump(tensors: Mapping[str, Tensor]) -> bytes:
    """Writes the instructions one by one, because the pickle module would want to import PyTorch's functions."""
    storage_types = {dtype: name for name, dtype in _DTYPES.items()}

    def plain(*values: object) -> bytes:  # Without each pickle's first instruction and its last.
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


def _tensor(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    flags: Any = None,
) -> Tensor:
    if flags and any(flags.values()):  # They say that the stored numbers are to be negated or conjugated.
        raise UserError("holds a lazily negated tensor. Save the weights again after calling resolve_neg() on each.")
    if not isinstance(storage, Storage) or len(shape) != len(strides):
        raise ValueError("not a tensor")
    return Tensor(storage, _counts([offset])[0], _counts(shape), _counts(strides))


def _counts(values: Any) -> tuple[int, ...]:
    if not all(type(value) is int and 0 <= value < 2**63 for value in values):
        raise ValueError("not a size")
    return tuple(values)

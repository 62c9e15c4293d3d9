"""Serialises a whole batch of tf.train.Examples as TFRecords at once, without TensorFlow.

Each record is written into a row of bytes that is wide enough for the longest record, with a mask of the bytes that
it uses. One boolean index then packs the batch. The result is what protobuf's deterministic mode writes.
"""

import dataclasses
import itertools

import google_crc32c
import numpy as np

from wwm_tf.io import files

_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # A record's length with its checksum, and the payload's checksum.


@dataclasses.dataclass(frozen=True)
class _Bytes:
    """A byte string for each row of a batch, as columns of (bytes, whether each is used)."""

    columns: list[tuple[np.ndarray, np.ndarray | bool]]
    sizes: np.ndarray | int  # [batch]

    def __add__(self, other: "_Bytes") -> "_Bytes":
        return _Bytes(self.columns + other.columns, self.sizes + other.sizes)


def serialize(features: dict[str, np.ndarray]) -> bytes:
    """Returns one record per row. Each feature is [batch, width], and holds float32 or non-negative integers."""
    entries = _constant(b"")
    for name in sorted(features):
        values = features[name]
        if values.dtype.kind == "f":
            floats = np.ascontiguousarray(values, "<f4").view(np.uint8)
            feature = _field(2, _field(1, _Bytes([(floats, True)], floats.shape[1])))  # FloatList
        else:
            feature = _field(3, _field(1, _varints(values)))  # Int64List
        entries += _field(1, _field(1, _constant(name.encode())) + _field(2, feature))
    return _frame(_field(1, entries), rows=len(values))


def starts_like_records(path: str) -> bool:
    """Returns whether a file is empty or begins with a record's header."""
    with files.open_binary(path) as stream:
        header = stream.read(_HEADER_BYTES)
    return not header or header[8:] == _checksums([header[:8]]).tobytes()


def _constant(content: bytes) -> _Bytes:
    return _Bytes([(np.frombuffer(content, np.uint8)[None], True)], len(content))


def _field(number: int, content: _Bytes) -> _Bytes:
    """Returns a length-delimited protobuf field."""
    return _constant(bytes([number << 3 | 2])) + _varints(np.reshape(content.sizes, (-1, 1))) + content


def _varints(values: np.ndarray) -> _Bytes:
    """Encodes integers with seven bits per byte, the lowest first. The high bit says that more bytes follow."""
    rows, count = values.shape
    width = -(-int(values.max()).bit_length() // 7)
    if width <= 1:
        return _Bytes([(values.astype(np.uint8), True)], count)
    content, is_used = np.empty((rows, count, width), np.uint8), np.ones((rows, count, width), bool)
    sizes = np.full(rows, count)
    for index in range(width - 1):
        has_more = values > 0x7F
        content[:, :, index] = values.astype(np.uint8) | has_more.view(np.uint8) * np.uint8(0x80)
        is_used[:, :, index + 1] = has_more
        sizes += has_more.sum(axis=1, dtype=np.int32)
        values = values >> 7
    content[:, :, -1] = values
    return _Bytes([(content.reshape(rows, -1), is_used.reshape(rows, -1))], sizes)


def _frame(payloads: _Bytes, rows: int) -> bytes:
    sizes = np.broadcast_to(payloads.sizes, rows)
    distinct, which = np.unique(sizes, return_inverse=True)
    lengths = distinct.astype("<u8")[:, None].view(np.uint8)
    headers = np.hstack([lengths, _checksums([length.tobytes() for length in lengths])])[which]
    records = _Bytes([(headers, True)], _HEADER_BYTES) + payloads + _constant(bytes(_FOOTER_BYTES))

    edges = np.cumsum([0] + [content.shape[1] for content, _ in records.columns])
    grid, is_used = np.empty((rows, edges[-1]), np.uint8), np.ones((rows, edges[-1]), bool)
    for (start, end), (content, used) in zip(itertools.pairwise(edges), records.columns, strict=True):
        grid[:, start:end] = content
        if used is not True:
            is_used[:, start:end] = used
    packed = grid.ravel()[is_used.ravel()]

    footers = np.cumsum(sizes + _HEADER_BYTES + _FOOTER_BYTES) - _FOOTER_BYTES
    unchecked = packed.tobytes()
    spans = zip((footers - sizes).tolist(), footers.tolist(), strict=True)
    packed[footers[:, None] + np.arange(_FOOTER_BYTES)] = _checksums([unchecked[a:b] for a, b in spans])
    return packed.tobytes()


def _checksums(contents: list[bytes]) -> np.ndarray:
    """Returns TFRecord's masked CRC-32C of each byte string, as [count, 4] bytes."""
    crc = np.fromiter(map(google_crc32c.value, contents), "<u4", len(contents))
    return ((crc >> 15 | crc << 17) + np.uint32(0xA282EAD8)).astype("<u4")[:, None].view(np.uint8)

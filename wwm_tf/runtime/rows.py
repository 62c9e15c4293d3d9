"""Encoded examples, held in memory without padding, and the batches that are cut from them. Needs only NumPy."""

import collections
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from wwm_tf.errors import UserError

MAX_TOKENS = 500_000_000  # For training, a feature becomes one tensor, and a TPU's workers take at most 2 GB in one.
_ROWS_PER_CHUNK = 4096  # Rows are joined as they arrive, because a small array has a large overhead.
_SAMPLED_ROWS = 1024

type Row = Mapping[str, Any]  # It maps each feature to a number or a sequence, and must have input_ids.
type Outputs = dict[str, np.ndarray]  # What a model gives for one example. A sequence is padded to its batch's width.


class _Sequences:
    """Holds one sequence for each row, end to end. The values end with a zero, which padding reads."""

    def __init__(self, values: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> None:
        self.values, self.lengths, self.longest = values, lengths.astype(np.int32), max(int(lengths.max()), 1)
        self.starts = (np.cumsum(lengths) - lengths).astype(np.int32)
        self.has_one_per_token, self.exceeds_tokens = np.all(lengths == tokens), np.any(lengths > tokens)

    def is_real(self, rows: Any, width: int, ops: Any) -> Any:
        return ops.take(self.lengths, rows)[..., None] > np.arange(width, dtype=np.int32)

    def padded(self, rows: Any, width: int, ops: Any) -> Any:
        """Pads a feature of the tokens to `width`. Any other feature gets only as much room as it can need."""
        if not self.has_one_per_token:
            width = self.longest if self.exceeds_tokens else min(self.longest, width)
        places = ops.take(self.starts, rows)[..., None] + np.arange(width, dtype=np.int32)
        return ops.take(self.values, ops.where(self.is_real(rows, width, ops), places, len(self.values) - 1))


class Rows:
    """Either each example is one row, or each is a list of rows that stay together, such as a question's choices.

    Integers and booleans are kept as int32, and other numbers as float32. After the last example comes an empty
    one, which fills up a batch whose shape must not change.
    """

    def __init__(self, examples: Iterable[Row | list[Row]]) -> None:
        sizes: list[int] = []
        values, lengths = _columns(_each_row(examples, sizes))
        tokens = np.concatenate([*lengths.get("input_ids", ()), [0]], dtype=np.int64)
        self._sequences, self._numbers = {}, {}
        for name in list(values):
            column = _in_32_bits(np.concatenate([*values.pop(name), np.zeros(1, np.int8)]))
            if name in lengths:
                self._sequences[name] = _Sequences(column, np.concatenate([*lengths[name], [0]]), tokens)
            else:
                self._numbers[name] = column
        self.group_size, self._groups = max(sizes, default=1), None
        if sizes:  # [examples + 1, group_size]. A smaller group is filled up with the empty row.
            assert sum(sizes) == len(tokens) - 1, "Some examples are lists of rows, and some are not."
            self._groups = np.full([len(sizes) + 1, self.group_size], sum(sizes), np.int32)
            self._groups[:-1][np.arange(self.group_size) < np.c_[sizes]] = np.arange(sum(sizes))
            tokens = tokens[self._groups].max(axis=1)
        self.lengths = tokens[:-1]  # The number of tokens in each example's longest row.

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def fingerprint(self) -> str:
        """Identifies a data set by what the model sees, and not by how its file was saved."""
        digest = hashlib.sha256(self.lengths.tobytes())
        for array in [*(item.values for item in self._sequences.values()), *self._numbers.values(), self._groups]:
            digest.update(b"" if array is None else array.data)
        return digest.hexdigest()[:16]

    def batch(self, examples: Any = None, width: int | None = None, ops: Any = np) -> dict[str, Any]:
        """Returns these examples, or all, padded with zeros to `width` tokens, and with an input_mask.

        Groups have an axis of their own: [examples, group_size, width]. `ops` has the functions `take` and `where`.
        """
        rows, width = np.arange(len(self)) if examples is None else examples, width or int(self.lengths.max())
        rows = rows if self._groups is None else ops.take(self._groups, rows, axis=0)
        batch = {name: sequences.padded(rows, width, ops) for name, sequences in self._sequences.items()}
        is_real = self._sequences["input_ids"].is_real(rows, width, ops)
        batch["input_mask"] = ops.where(is_real, np.int32(1), np.int32(0))
        return batch | {name: ops.take(numbers, rows) for name, numbers in self._numbers.items()}

    def sample(self) -> dict[str, np.ndarray]:
        """Returns a batch of evenly spaced examples, for statistics of the whole data set."""
        return self.batch(np.linspace(0, len(self) - 1, min(len(self), _SAMPLED_ROWS), dtype=int))


def like_lengths(lengths: np.ndarray, batch_size: Callable[[int], int]) -> Iterator[np.ndarray]:
    """Yields the row numbers of each batch, longest rows first. `batch_size` gets the length of its first row."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        chosen, waiting = np.split(waiting, [batch_size(int(lengths[waiting[0]]))])
        yield chosen


def _each_row(examples: Iterable[Row | list[Row]], group_sizes: list[int]) -> Iterator[Row]:
    for example in examples:
        if isinstance(example, list):
            group_sizes.append(len(example))
        yield from example if isinstance(example, list) else [example]


def _in_32_bits(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False)


def _columns(rows: Iterable[Row]) -> tuple[dict[str, list[np.ndarray]], dict[str, list[np.ndarray]]]:
    """Returns each feature's values end to end, in chunks, and likewise the lengths of those that are sequences."""
    values: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    lengths: dict[str, list[np.ndarray]] = collections.defaultdict(list)
    for chunk in itertools.batched(rows, _ROWS_PER_CHUNK):
        for name in chunk[0]:
            column: Any = [row[name] for row in chunk]
            if np.ndim(column[0]):
                lengths[name].append(np.fromiter(map(len, column), np.int64, len(column)))
                column = np.concatenate([*filter(len, column), np.zeros(0, np.int8)])  # An empty list has no type.
            values[name].append(_in_32_bits(np.asarray(column)))
        if max(sum(map(len, chunks)) for chunks in values.values()) > MAX_TOKENS:
            raise UserError(f"The data set has over {MAX_TOKENS:,} tokens. Split it, or lower --max_seq_length.")
    return values, lengths

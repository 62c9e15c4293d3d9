"""Encoded examples, held in memory without padding, and the batches that are cut from them. Needs only NumPy."""

import collections
import copy
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from wwm_tf.errors import UserError

MAX_TOKENS = 500_000_000  # For training, a feature becomes one tensor, and a TPU's workers take at most 2 GB in one.
_ROWS_PER_CHUNK = 4096  # A small array costs more than its content, so rows are joined as they come.

type Row = Mapping[str, Any]  # It maps each feature to a number or a sequence, and must have input_ids.
type Outputs = dict[str, np.ndarray]  # What a model gives for one example. A sequence is as long as its batch was wide.


@dataclasses.dataclass(frozen=True)
class _Sequences:
    """One sequence for each row, end to end. The values end with a zero, which padding reads."""

    values: Any
    starts: Any  # [rows]
    lengths: Any  # [rows]
    longest: int
    has_one_per_token: bool
    exceeds_tokens: bool

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray, tokens: np.ndarray) -> "_Sequences":
        starts, sizes = (array.astype(np.int32) for array in (np.cumsum(lengths) - lengths, lengths))
        return cls(
            values,
            starts,
            sizes,
            max(int(lengths.max()), 1),
            bool(np.all(lengths == tokens)),
            bool(np.any(lengths > tokens)),
        )

    def is_real(self, rows: Any, width: int, ops: Any) -> Any:
        return ops.take(self.lengths, rows)[..., None] > np.arange(width, dtype=np.int32)

    def padded(self, rows: Any, width: int, ops: Any) -> Any:
        """`width` is that of the tokens. Any other feature gets no more room than it can need."""
        if not self.has_one_per_token:
            width = self.longest if self.exceeds_tokens else min(self.longest, width)
        places = ops.take(self.starts, rows)[..., None] + np.arange(width, dtype=np.int32)
        return ops.take(self.values, ops.where(self.is_real(rows, width, ops), places, self.values.shape[0] - 1))


class Rows:
    """An example is one row, or a list of rows that must stay together, such as the choices of a question.

    Integers and booleans are kept as int32, and other numbers as float32. After the last example comes an empty
    one, which fills up a batch whose shape must not change.
    """

    def __init__(self, examples: Iterable[Row | list[Row]]) -> None:
        sizes: list[int] = []
        values, lengths = _columns(_each_row(examples, sizes))
        tokens = np.concatenate([*lengths.get("input_ids", ()), [0]], dtype=np.int64)
        self._sequences, self._numbers = {}, {}
        for name in list(values):
            column = np.concatenate([*values.pop(name), np.zeros(1, np.int8)])
            column = column.astype(np.float32 if column.dtype.kind == "f" else np.int32, copy=False)
            if name in lengths:
                self._sequences[name] = _Sequences.of(column, np.concatenate([*lengths[name], [0]]), tokens)
            else:
                self._numbers[name] = column
        self.group_size, self._groups = max(sizes, default=1), None
        if sizes:  # [examples + 1, group_size]. A smaller group is filled up with the empty row.
            self._groups = np.full([len(sizes) + 1, self.group_size], sum(sizes), np.int32)
            self._groups[:-1][np.arange(self.group_size) < np.c_[sizes]] = np.arange(sum(sizes))
            tokens = tokens[self._groups].max(axis=1)
        self.lengths = tokens[:-1]  # The tokens in each example's longest row.

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def fingerprint(self) -> str:
        """Tells data sets apart by what the model sees, and not by how their files were saved."""
        digest = hashlib.sha256(self.lengths.tobytes())
        for array in [*(item.values for item in self._sequences.values()), *self._numbers.values(), self._groups]:
            digest.update(b"" if array is None else array.data)
        return digest.hexdigest()[:16]

    def batch(self, examples: Any = None, width: int | None = None, ops: Any = np) -> dict[str, Any]:
        """Returns these examples, or all, padded with zeros to `width` tokens, and with an input_mask.

        Groups have an axis of their own: [examples, group_size, width]. `ops` has the functions `take` and `where`.
        """
        rows, width = np.arange(len(self)) if examples is None else examples, width or int(self.lengths.max())
        rows = rows if self._groups is None else ops.take(self._groups, rows)
        batch = {name: sequences.padded(rows, width, ops) for name, sequences in self._sequences.items()}
        batch["input_mask"] = ops.where(
            self._sequences["input_ids"].is_real(rows, width, ops), np.int32(1), np.int32(0)
        )
        return batch | {name: ops.take(numbers, rows) for name, numbers in self._numbers.items()}

    def converted(self, convert: Callable[[np.ndarray], Any]) -> Self:
        """Returns a copy whose large arrays are of another kind, such as tensors."""
        other = copy.copy(self)
        other._numbers = {name: convert(numbers) for name, numbers in self._numbers.items()}
        other._sequences = {
            name: dataclasses.replace(
                item, values=convert(item.values), starts=convert(item.starts), lengths=convert(item.lengths)
            )
            for name, item in self._sequences.items()
        }
        return other


def like_lengths(lengths: np.ndarray, batch_size: Callable[[int], int]) -> Iterator[np.ndarray]:
    """The row numbers of each batch, longest first. `batch_size` is told the first one's length."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        chosen, waiting = np.split(waiting, [batch_size(int(lengths[waiting[0]]))])
        yield chosen


def _each_row(examples: Iterable[Row | list[Row]], group_sizes: list[int]) -> Iterator[Row]:
    for example in examples:
        if isinstance(example, list):
            group_sizes.append(len(example))
            yield from example
        else:
            yield example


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
            array = np.asarray(column)
            values[name].append(array.astype(np.float32 if array.dtype.kind == "f" else np.int32, copy=False))
        if max(sum(map(len, chunks)) for chunks in values.values()) > MAX_TOKENS:
            raise UserError(f"The data set has over {MAX_TOKENS:,} tokens. Split it, or lower --max_seq_length.")
    return values, lengths

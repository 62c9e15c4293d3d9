"""Where each token of a [batch, length] grid sits in the flat [tokens, width] matrices of the encoder.

Only attention needs the grid. Everything else works on flat matrices, from which padding can be left out.
"""

from collections.abc import Callable

import tensorflow as tf

from wwm_tf.modeling.fusion import for_tapes

_SIZE_MULTIPLE = 32

type _Move = Callable[[tf.Tensor], tf.Tensor]


def round_up(size: tf.Tensor) -> tf.Tensor:
    """Fused kernels are compiled once for each shape, so lengths and token counts are rounded up to a few sizes."""
    return (size + _SIZE_MULTIPLE - 1) // _SIZE_MULTIPLE * _SIZE_MULTIPLE


class PaddedLayout:
    """Keeps a row for every cell of the grid, so that all shapes are static, as XLA needs."""

    def __init__(self, is_real: tf.Tensor) -> None:
        self.is_real = is_real  # [batch, length]
        self.batch, self.length = tf.unstack(tf.shape(is_real))

    def flatten(self, grid: tf.Tensor) -> tf.Tensor:
        """[batch, length, ...] -> [tokens, ...]"""
        return _cells(grid)

    def to_grid(self, flat: tf.Tensor) -> tf.Tensor:
        """[tokens, width] -> [batch, length, width], with zeros for padding."""
        grid = tf.reshape(flat, [self.batch, self.length, flat.shape[-1]])
        return grid * tf.expand_dims(tf.cast(self.is_real, flat.dtype), 2)

    def rows_at(self, positions: tf.Tensor) -> tf.Tensor:
        """Returns the flat row of each of these [batch, count] positions."""
        return positions + tf.range(self.batch)[:, None] * self.length

    def split_heads(self, flat: tf.Tensor, heads: int) -> tf.Tensor:
        """[tokens, heads * size] -> [batch, heads, length, size]"""
        grid = tf.reshape(flat, [self.batch, self.length, heads, flat.shape[-1] // heads])
        return tf.transpose(grid, [0, 2, 1, 3])

    def merge_heads(self, grid: tf.Tensor, heads: int) -> tf.Tensor:
        """[batch, heads, length, size] -> [tokens, heads * size]"""
        return tf.reshape(tf.transpose(grid, [0, 2, 1, 3]), [-1, heads * grid.shape[-1]])


class CompactLayout:
    """Keeps rows only for real tokens. It has the same methods as PaddedLayout."""

    def __init__(self, is_real: tf.Tensor) -> None:
        self.is_real = is_real
        self.batch, self.length = tf.unstack(tf.shape(is_real))
        # Rounding adds a few spare rows at the end. Nothing reads them, so their gradient is zero.
        cells = tf.cast(tf.where(_cells(is_real))[:, 0], tf.int32)
        self._count = tf.size(cells)
        self._spare = round_up(tf.maximum(self._count, 1)) - self._count
        self._cell_of_row = tf.pad(cells, [[0, self._spare]])  # [tokens]
        real_so_far = tf.cumsum(tf.cast(_cells(is_real), tf.int32))
        self._row_of_cell = tf.reshape(tf.maximum(real_so_far - 1, 0), tf.shape(is_real))
        self._head_maps: dict[int, tuple[_Move, _Move]] = {}

    def flatten(self, grid: tf.Tensor) -> tf.Tensor:
        real_rows = tf.gather(_cells(grid), self._cell_of_row[: self._count])
        return tf.pad(real_rows, [[0, self._spare]] + [[0, 0]] * (grid.shape.rank - 2))

    def to_grid(self, flat: tf.Tensor) -> tf.Tensor:
        return tf.gather(flat, self._row_of_cell) * tf.cast(self.is_real, flat.dtype)[:, :, None]

    def rows_at(self, positions: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._row_of_cell, positions, batch_dims=1)

    def split_heads(self, flat: tf.Tensor, heads: int) -> tf.Tensor:
        size = flat.shape[-1] // heads
        moved = _permute(tf.reshape(flat, [-1, size]), *self._moves(heads))
        return tf.reshape(moved, [self.batch, heads, self.length, size])

    def merge_heads(self, grid: tf.Tensor, heads: int) -> tf.Tensor:
        size = grid.shape[-1]
        to_grid, to_flat = self._moves(heads)
        return tf.reshape(_permute(tf.reshape(grid, [-1, size]), to_flat, to_grid), [-1, heads * size])

    def _moves(self, heads: int) -> tuple[_Move, _Move]:
        """Returns the moves to the grid and back. Each pads and transposes in one pass, a head's vector at a time."""
        if heads not in self._head_maps:
            head = tf.range(heads)
            grid_sources = self._row_of_cell[:, None, :] * heads + head[:, None]  # [batch, heads, length]
            sequence, position = self._cell_of_row // self.length, self._cell_of_row % self.length
            flat_sources = (sequence[:, None] * heads + head) * self.length + position[:, None]
            is_row_real = tf.range(tf.size(self._cell_of_row)) < self._count
            to_grid, to_flat = _move(grid_sources, self.is_real[:, None, :]), _move(flat_sources, is_row_real[:, None])
            self._head_maps[heads] = to_grid, to_flat
        return self._head_maps[heads]


Layout = PaddedLayout | CompactLayout


def layout_of(is_real: tf.Tensor, static_shapes: bool) -> Layout:
    return PaddedLayout(is_real) if static_shapes else CompactLayout(is_real)


def _cells(grid: tf.Tensor) -> tf.Tensor:
    return tf.reshape(grid, [-1, *grid.shape[2:]])


def _move(sources: tf.Tensor, is_real: tf.Tensor) -> _Move:
    """Returns a function that gathers these rows, and gives zeros where the destination is padding."""
    indexes = tf.reshape(tf.where(is_real, sources + 1, 0), [-1])
    return lambda rows: tf.gather(tf.concat([tf.zeros_like(rows[:1]), rows], axis=0), indexes)


def _permute(rows: tf.Tensor, move: _Move, move_back: _Move) -> tf.Tensor:
    """Each real row goes to one place, so the gradient is another gather and not a slow segment sum."""
    return for_tapes(tf.custom_gradient(lambda rows: (move(rows), move_back)))(rows)

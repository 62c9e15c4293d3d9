"""Whole-word masking, written once for NumPy and TensorFlow.

Data creation runs it on NumPy, so that its workers need not import TensorFlow. Dynamic masking runs it in
the input pipeline, where no Python may run. Given the same noise, both give the same masks.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from wwm_tf.text.vocabulary import MASK, Vocabulary

MAX_SEQ_LENGTH = 4096  # A position and a word's random rank share one int32, so that one sort orders both.
NOISE_RANGE = 1 << 30
_SPARE_CANDIDATES = 32  # This many tokens beyond the budget are examined, to find short words that fill it.
_FILLING_ROUNDS = 4

Array = Any  # An int32 or boolean np.ndarray or tf.Tensor, [batch, columns].
# A variant's last step of masking. It takes the original ids, the masked features to change, and the operations.
type MaskingStep = Callable[[Array, dict[str, Array], Any], None]


class NumpyOperations:
    """The row-wise operations that masking needs besides arithmetic. `TensorFlowOperations` has the same methods."""

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return if_false + (if_true - if_false) * condition.astype(np.int32)  # np.where is slow on random bits.

    def sort(self, values: Array) -> Array:
        return np.sort(values)

    def cumsum(self, values: Array) -> Array:
        return np.cumsum(values, axis=1, dtype=np.int32)

    def count_true(self, condition: Array) -> Array:
        return condition.sum(axis=1, keepdims=True, dtype=np.int32)

    def count_each(self, values: Array, size: int) -> Array:
        """Returns how often each number below `size` occurs in each row."""
        counts = np.bincount(self._flat(values, size).ravel(), minlength=len(values) * size)
        return counts.reshape(-1, size).astype(np.int32)

    def shift_right(self, values: Array) -> Array:
        return np.pad(values[:, :-1], [[0, 0], [1, 0]])

    def look_up(self, table: np.ndarray, indexes: Array) -> Array:
        return table.take(indexes)

    def take(self, values: Array, columns: Array) -> Array:
        return values.take(self._flat(columns, values.shape[1]))

    def put(self, values: Array, columns: Array, updates: Array) -> Array:
        result = values.copy()
        result.put(self._flat(columns, values.shape[1]), updates)
        return result

    def _flat(self, columns: Array, width: int) -> Array:
        return columns + np.arange(columns.shape[0])[:, None] * width


class Masking:
    def __init__(
        self,
        vocabulary: Vocabulary,
        masked_lm_prob: float,
        max_predictions: int,
        whole_word_prob: float = 1.0,  # In the other rows, single tokens are masked.
        steps: Iterable[MaskingStep | None] = (),
    ) -> None:
        self.masked_lm_prob, self.max_predictions = masked_lm_prob, max_predictions
        self.whole_word_prob, self.steps = whole_word_prob, list(filter(None, steps))
        self.mask_id = vocabulary.ids[MASK]
        self.replacement_ids = vocabulary.ordinary_ids.astype(np.int32)  # A random token is never a special one.

    def noise_width(self, length: int) -> int:
        return length + 2 * self.max_predictions

    def budget(self, input_mask: Array, ops: NumpyOperations) -> Array:
        """Returns the number of tokens to mask in each row, as [batch, 1]."""
        shares = np.round(np.arange(input_mask.shape[1] + 1) * self.masked_lm_prob)
        return ops.look_up(np.clip(shares, 1, self.max_predictions).astype(np.int32), ops.count_true(input_mask > 0))

    def apply(self, batch: dict[str, Array], noise: Array, ops: NumpyOperations) -> dict[str, Array]:
        """Turns unmasked features into Google's, with the weights as integers.

        `word_ids` numbers a row's words from 1 and is 0 for special tokens and padding. `noise` is
        [batch, noise_width], uniform below NOISE_RANGE.
        """
        ids, word_ids = batch["input_ids"], batch["word_ids"]
        length, slots = ids.shape[1], self.max_predictions
        if self.whole_word_prob < 1:  # The first column of noise is free, because there is no word 0 to rank.
            is_by_token = noise[:, :1] >= int(self.whole_word_prob * NOISE_RANGE)
            word_ids = ops.where(is_by_token & (word_ids > 0), np.arange(length, dtype=np.int32), word_ids)
        chosen = self._choose(word_ids, batch["input_mask"], noise[:, :length], ops)
        is_used = chosen < length
        positions = ops.where(is_used, chosen, 0)
        originals = ops.take(ids, positions)
        # As in BERT-wwm, each token of a chosen word has its own draw: 80% [MASK], 10% random, 10% kept.
        tenth = noise[:, length : length + slots] // (NOISE_RANGE // 10 + 1)
        swaps = ops.look_up(self.replacement_ids, noise[:, length + slots :] % len(self.replacement_ids))
        shown = ops.where(is_used & (tenth < 9), ops.where(tenth < 8, self.mask_id, swaps), originals)
        masked = {name: feature for name, feature in batch.items() if name != "word_ids"} | {
            "input_ids": ops.put(ids, positions, shown),
            "masked_lm_positions": positions,
            "masked_lm_ids": ops.where(is_used, originals, 0),
            "masked_lm_weights": ops.where(is_used, 1, 0),
        }
        for step in self.steps:
            step(ids, masked, ops)
        return masked

    def _choose(self, word_ids: Array, input_mask: Array, noise: Array, ops: NumpyOperations) -> Array:
        """Takes words in random order and skips any that would overflow the budget.

        Returns their positions in ascending order, as [batch, max_predictions]. Unused slots hold the length.
        """
        length, budget = word_ids.shape[1], self.budget(input_mask, ops)
        columns = np.arange(length, dtype=np.int32)
        word_sizes = ops.count_each(word_ids, length)
        word_ranks = noise // MAX_SEQ_LENGTH * MAX_SEQ_LENGTH
        word_ranks = ops.where((word_sizes <= budget) & (columns > 0), word_ranks, NOISE_RANGE)

        # The candidates are the tokens of the first words in that order. Each word's tokens stay together.
        candidates = min(self.max_predictions + _SPARE_CANDIDATES, length)
        ranked = ops.sort(ops.take(word_ranks, word_ids) + columns)[:, :candidates]
        positions = ranked - ranked // MAX_SEQ_LENGTH * MAX_SEQ_LENGTH
        words = ops.take(word_ids, positions)
        sizes = ops.take(word_sizes, words)
        # A word costs its size at its first token, so a running total is the same on all its tokens.
        costs = ops.where(words != ops.shift_right(words), sizes, 0)
        is_open = (ranked < NOISE_RANGE) & (ops.cumsum(costs) <= candidates)
        is_chosen = ranked < 0
        for _ in range(_FILLING_ROUNDS):  # Each round takes words up to the first that overflows.
            left = budget - ops.count_true(is_chosen)
            is_open &= ~is_chosen & (sizes <= left)
            is_chosen |= is_open & (ops.cumsum(ops.where(is_open, costs, 0)) <= left)
        return ops.sort(ops.where(is_chosen, positions, length))[:, : self.max_predictions]

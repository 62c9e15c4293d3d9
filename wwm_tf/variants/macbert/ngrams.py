"""Chooses the words to mask, as n-grams of one to four whole words."""

import numpy as np

NGRAM_SHARES = {1: 0.4, 2: 0.3, 3: 0.2, 4: 0.1}
_LONGEST = max(NGRAM_SHARES)
_MEAN_WORDS = sum(words * share for words, share in NGRAM_SHARES.items())
_EXTRA_WORDS = 0.4  # Short words fill the end of a budget, so it holds this many more words than its size suggests.


def choose(word_ids: np.ndarray, budgets: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each chosen word starts in the flattened batch, in ascending order, and its number of tokens.

    `word_ids` is [batch, length], with 0 for special tokens and padding. `budgets` is [batch], in tokens.
    """
    is_start = np.diff(word_ids, prepend=-1) != 0
    # In this grid, a row has one column for each word, and one of size 0 for each gap. No n-gram may cross a gap.
    is_used = np.arange(is_start.sum(axis=1).max() + _LONGEST) < is_start.sum(axis=1, keepdims=True)
    starts, sizes = np.flatnonzero(is_start), np.zeros(is_used.shape, np.int32)
    sizes[is_used] = np.diff(starts, append=word_ids.size) * (word_ids.take(starts) > 0)
    grid = _Grid(sizes, budgets, random)

    # If each length were drawn in turn, long n-grams would often overflow the budget, and fall short of their share.
    # So each row gets its expected number of them first, and single words fill the rest.
    words_per_token = np.count_nonzero(sizes, axis=1) / np.maximum(sizes.sum(axis=1), 1)
    ngrams = (budgets * words_per_token + _EXTRA_WORDS) / _MEAN_WORDS
    rounding, wanted = random.random(len(sizes)), np.zeros(len(sizes))
    for words in range(_LONGEST, 1, -1):
        before, wanted = wanted, wanted + ngrams * NGRAM_SHARES[words]
        grid.add(words, np.floor(wanted + rounding) - np.floor(before + rounding))
    grid.add(1, budgets)
    grid.add(1, budgets, may_touch=True)
    return starts[grid.is_chosen[is_used]], sizes[grid.is_chosen]


class _Grid:
    def __init__(self, sizes: np.ndarray, budgets: np.ndarray, random: np.random.Generator) -> None:
        self._sizes, self._left, self._random = sizes, budgets.copy(), random
        self.is_chosen = np.zeros(sizes.shape, bool)  # [batch, words]

    def add(self, words: int, counts: np.ndarray, may_touch: bool = False) -> None:
        """Chooses up to `counts` n-grams of this many words in each row, at random places, while the budget lasts.

        Two n-grams that touch would be one longer n-gram, so they are normally kept a word apart.
        """
        is_free = (self._sizes > 0) & ~self.is_chosen
        if not may_touch:
            is_free &= ~np.roll(self.is_chosen, 1, axis=1) & ~np.roll(self.is_chosen, -1, axis=1)
        # The last columns are empty, so nothing rolls around.
        costs = sum(np.roll(self._sizes, -shift, axis=1) for shift in range(words))
        fits = np.all([np.roll(is_free, -shift, axis=1) for shift in range(words)], axis=0)
        ranks = (1 + self._random.random(fits.shape, np.float32)) * fits
        reach = words - may_touch
        for done in range(int(counts.max())):
            ranks *= costs <= self._left[:, None]
            firsts = ranks.argmax(axis=1)
            rows = np.flatnonzero((ranks[np.arange(len(ranks)), firsts] > 0) & (counts > done))[:, None]
            if not len(rows):
                break
            self.is_chosen[rows, firsts[rows] + np.arange(words)] = True
            self._left[rows] -= np.asarray(costs)[rows, firsts[rows]]
            ranks[rows, firsts[rows] + np.arange(-reach, reach + 1)] = 0

"""Decodes a CRF in NumPy, so that a quantised tagger needs no TensorFlow."""

from collections.abc import Sequence

import numpy as np

from wwm_tf.runtime.rows import like_lengths
from wwm_tf.text.tags import OUTSIDE, Scheme

FORBIDDEN = -10000.0  # It is finite, so that no gradient is NaN.
_SCORES_AT_ONCE = 1 << 20


def penalties(labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns what to add to the transition, start and end scores, so that tags can only spell whole entities."""
    scheme, tags = Scheme.of(labels), [*labels, OUTSIDE]  # The last one stands for the edge of the sentence.
    table = FORBIDDEN * np.array([[not scheme.may_follow(one, other) for other in tags] for one in tags], np.float32)
    return table[:-1, :-1], table[-1, :-1], table[:-1, -1]


def best_paths(
    emissions: Sequence[np.ndarray], transitions: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> list[list[int]]:
    """Returns the best tag sequence for each sentence, whose emissions are [characters, tags]."""
    paths, tags = dict[int, list[int]](), len(transitions)
    all_lengths = np.array([*map(len, emissions)], np.int64)
    for chosen in like_lengths(all_lengths, lambda longest: max(_SCORES_AT_ONCE // (tags * max(tags, longest)), 1)):
        lengths = all_lengths[chosen]  # The longest is first, so those that reach a position are a prefix.
        best = np.zeros([len(chosen), max(lengths[0], 1), tags], np.float32)
        best[np.arange(best.shape[1]) < lengths[:, None]] = np.concatenate([emissions[number] for number in chosen])
        best[:, 0] += starts
        for position in range(1, lengths[0]):
            live = np.count_nonzero(lengths > position)
            best[:live, position] += (best[:live, position - 1, :, None] + transitions).max(axis=1)
        found, onward = np.zeros(best.shape[:2], np.int64), np.tile(ends, [len(chosen), 1])
        for position in reversed(range(lengths[0])):
            live = np.count_nonzero(lengths > position)
            found[:live, position] = (best[:live, position] + onward[:live]).argmax(axis=1)
            onward[:live] = transitions.T[found[:live, position]]
        paths |= {number: path[:length].tolist() for number, path, length in zip(chosen, found, lengths, strict=True)}
    return [paths[number] for number in range(len(emissions))]

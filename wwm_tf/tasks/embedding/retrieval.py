"""Ranks each text's match among all the second texts and hard negatives of a file."""

import collections
import itertools

import numpy as np

NO_TEXT = -1
_COSINES_AT_ONCE = 1 << 24


def ranks(vectors: np.ndarray, places: np.ndarray) -> list[int]:
    """Returns the rank of each pair's match, from 1. `places` has the rows in `vectors` of each pair's three texts.

    The query's own text and its other matches do not compete. A tie counts against the match, so that a model which
    gives all texts one vector is not perfect.
    """
    candidates = np.setdiff1d(places[:, 1:], [NO_TEXT])
    column_of = {row: column for column, row in enumerate(candidates.tolist())}
    pairs = places[:, :2].tolist()
    excused: dict[int, set[int]] = collections.defaultdict(set)
    for query, match in pairs:
        for text in (query, match):
            excused[text] |= {column_of[row] for row in (query, match) if row in column_of}
    found, pool = [], vectors[candidates].T
    for block in itertools.batched(pairs, _COSINES_AT_ONCE // max(len(candidates), 1) + 1):
        for (query, match), cosines in zip(block, vectors[[query for query, _ in block]] @ pool, strict=True):
            is_ahead = ~(cosines < cosines[column_of[match]])
            is_ahead[list(excused[query])] = False
            found.append(1 + int(np.count_nonzero(is_ahead)))
    return found

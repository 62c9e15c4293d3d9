"""Decoding in NumPy, against a search of all paths and against the CRF in TensorFlow."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wwm_tf.tasks.tagging import viterbi
from wwm_tf.tasks.tagging.crf import Chain
from wwm_tf.text.tags import Scheme

LABEL_SETS = [("O",), ("O", "B-A", "I-A", "B-C"), ("O", "B-A", "M-A", "E-A", "S-A"), ("O", "B-A", "E-A", "S-C")]
SEEDS, LABELS = st.integers(0, 2**32 - 1), st.sampled_from(LABEL_SETS)


def random_scores(seed, tags, lengths):
    """Returns each sentence's emissions, and the transition, start and end scores."""
    normal = np.random.default_rng(seed).standard_normal
    emissions = [3 * normal([length, tags], np.float32) for length in lengths]
    return emissions, [normal(shape, np.float32) for shape in ([tags, tags], tags, tags)]


def best_of_all_paths(emissions, labels, transitions, starts, ends):
    """Tries every path whose tags form whole entities."""
    scheme, scores = Scheme.of(labels), {}
    for path in itertools.product(range(len(labels)), repeat=len(emissions)):
        if path and scheme.tags(scheme.entities(tags := [labels[tag] for tag in path]), len(path)) == tags:
            steps = sum(transitions[pair] for pair in itertools.pairwise(path))
            scores[path] = starts[path[0]] + steps + ends[path[-1]] + emissions[range(len(path)), path].sum()
    return list(max(scores, key=scores.get, default=()))


@given(SEEDS, LABELS, st.lists(st.integers(0, 4), max_size=5), st.sampled_from([1, 50, 1 << 20]))
@example(0, LABEL_SETS[1], [], 1 << 20)
@example(0, LABEL_SETS[1], [0, 0], 1 << 20)
@example(0, LABEL_SETS[2], [0, 4, 1, 0, 3], 1 << 20)
def test_each_path_is_the_best_that_forms_entities_however_sentences_are_batched(seed, labels, lengths, at_once):
    emissions, learnt = random_scores(seed, len(labels), lengths)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(viterbi, "_SCORES_AT_ONCE", at_once)
        paths = viterbi.best_paths(emissions, *map(np.add, learnt, viterbi.penalties(labels)))
    assert paths == [best_of_all_paths(scores, labels, *learnt) for scores in emissions]


@settings(max_examples=15)
@given(SEEDS, LABELS, st.lists(st.integers(0, 12), min_size=1, max_size=6))
@example(0, LABEL_SETS[2], [0, 12, 1, 0, 7])
def test_the_paths_are_those_of_the_crf_in_tensorflow(seed, labels, lengths):
    padded, learnt = random_scores(seed, len(labels), [12] * len(lengths))
    chain = Chain(*map(np.add, learnt, viterbi.penalties(labels)))
    theirs = chain.best_paths(np.stack(padded), np.array(lengths, np.int32))[0].numpy()
    ours = viterbi.best_paths([scores[:length] for scores, length in zip(padded, lengths, strict=True)], *chain)
    assert ours == [path[:length].tolist() for path, length in zip(theirs, lengths, strict=True)]

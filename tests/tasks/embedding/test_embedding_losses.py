"""Each loss against a plain reading of its formula, and the ranks of matches."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from wwm_tf.checkpoints.sentence_pooling import of_unit_length
from wwm_tf.tasks.embedding import metrics, retrieval
from wwm_tf.tasks.embedding.losses import cosent, in_batch_negatives, simcse
from wwm_tf.tasks.embedding.pairs import Pair


def unit_vectors(random, *shape):
    return of_unit_length(random.normal(size=[*shape, 6]))


def value(module, vectors, **features):
    return float(module.loss(tf.constant(vectors, tf.float32), tf.nest.map_structure(tf.constant, features), 0.05))


def cross_entropy(query, match, negatives):
    return np.log(sum(np.exp(20 * query @ other) for other in [match, *negatives])) - 20 * query @ match


@pytest.mark.parametrize("seed", range(4))
def test_cosent(seed):
    random = np.random.default_rng(seed)
    vectors, grades = unit_vectors(random, 7, 2), random.integers(seed + 1, size=7)  # With seed 0, all are equal.
    cosines = [first @ second for first, second in vectors]
    ordered = [(i, j) for i, j in itertools.product(range(7), repeat=2) if grades[i] > grades[j]]
    expected = np.log(1 + sum(np.exp(20 * (cosines[j] - cosines[i])) for i, j in ordered))
    assert value(cosent, vectors, grade=np.c_[grades, grades]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("texts", "distinct"), itertools.product([2, 3], [4, 9, 10**6]))
def test_in_batch_negatives_leaves_out_equal_texts_and_other_matches(texts, distinct):
    random = np.random.default_rng(distinct)
    vectors, ids = unit_vectors(random, 8, texts), random.integers(1, distinct, [8, texts])
    ids[::2, 2:] = 0  # These pairs have no hard negative.
    losses = []
    for (query, match, *_), (query_id, *_) in zip(vectors, ids, strict=True):
        excused = {0, query_id, *(text for own in ids if query_id in own[:2] for text in own[:2])}
        negatives = [vectors[j, k] for j in range(8) for k in range(1, texts) if ids[j, k] not in excused]
        losses.append(cross_entropy(query, match, negatives))
    assert value(in_batch_negatives, vectors, text_id=ids) == pytest.approx(np.mean(losses), abs=1e-4)


def test_a_match_is_no_negative_in_either_direction():
    a, b, c, d = unit_vectors(np.random.default_rng(1), 4)
    losses = [cross_entropy(a, b, []), cross_entropy(c, a, [b]), cross_entropy(d, c, [a, b])]
    found = value(in_batch_negatives, np.array([[a, b], [c, a], [d, c]]), text_id=np.array([[1, 2], [3, 1], [4, 3]]))
    assert found == pytest.approx(np.mean(losses), abs=1e-4)


def test_simcse_does_not_push_a_text_away_from_its_copy():
    vectors, ids = unit_vectors(np.random.default_rng(0), 4, 2), np.array([1, 2, 1, 3])
    losses = [cross_entropy(*vectors[i], vectors[ids != ids[i], 1]) for i in range(4)]
    assert value(simcse, vectors, text_id=np.c_[ids, ids]) == pytest.approx(np.mean(losses), abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_rank_counts_the_distinct_wrong_texts_that_are_ahead(seed, monkeypatch):
    monkeypatch.setattr(retrieval, "_COSINES_AT_ONCE", 50)
    random = np.random.default_rng(seed)
    vectors, places = unit_vectors(random, 15), random.integers(15, size=[12, 3])
    places[::2, 2] = retrieval.NO_TEXT
    expected = []
    for query, match, _ in places:
        matches = (*places[places[:, 0] == query, 1], *places[places[:, 1] == query, 0])
        wrong = {*places[:, 1:].ravel()} - {retrieval.NO_TEXT, query, *matches}
        expected.append(1 + sum(vectors[query] @ (vectors[other] - vectors[match]) > 0 for other in wrong))
    assert retrieval.ranks(vectors, places) == expected


def test_a_model_that_gives_every_text_one_vector_ranks_each_match_last():
    assert retrieval.ranks(np.ones([6, 1]), np.array([[0, 1, -1], [2, 3, -1], [4, 5, -1]])) == [3, 3, 3]


def test_ranks_are_scored_without_the_other_examples():
    pair, predictions = Pair("问", "答", is_match=True), [metrics.Comparison(0.5, rank) for rank in (1, 1, 4, 20)]
    expected = {"eval_recall_at_1": 0.5, "eval_recall_at_5": 0.75, "eval_recall_at_10": 0.75, "eval_mrr": 0.575}
    assert metrics.score([pair] * 4, predictions).metrics == pytest.approx(expected)

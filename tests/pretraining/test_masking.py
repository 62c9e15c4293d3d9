import numpy as np
import pytest
import tensorflow as tf
from helpers import CLS, MASK, SEP, VOCABULARY
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.pretraining.masking import MAX_SEQ_LENGTH, NOISE_RANGE, Masking, NumpyOperations
from wwm_tf.pretraining.records.batches import TensorFlowOperations


def batch_of(word_sizes, rows, length=None):
    """Rows of [CLS], words of these sizes, [SEP]."""
    words = np.repeat(np.arange(1, len(word_sizes) + 1), word_sizes)
    padding = [0] * ((length or len(words) + 4) - len(words) - 2)
    row = {
        "input_ids": [CLS, *(10 + np.arange(len(words)) % 200), SEP, *padding],
        "input_mask": [1] * (len(words) + 2) + padding,
        "word_ids": [0, *words, 0, *padding],
    }
    return {name: np.tile(np.array(values, np.int32), (rows, 1)) for name, values in row.items()}


def masked(batch, share=0.15, cap=20, seed=0):
    masking = Masking(VOCABULARY, share, cap)
    rows, length = batch["input_ids"].shape
    noise = np.random.default_rng(seed).integers(NOISE_RANGE, size=(rows, masking.noise_width(length)), dtype=np.int32)
    return masking.apply(batch, noise, NumpyOperations()), masking, noise


def chosen_positions(result, row):
    return result["masked_lm_positions"][row][result["masked_lm_weights"][row] > 0]


@given(
    sizes=st.lists(st.integers(1, 6), min_size=1, max_size=60),
    share=st.sampled_from([0.05, 0.15, 0.5, 1.0]),
    cap=st.integers(1, 5),
    seed=st.integers(0, 1000),
)
def test_masks_are_whole_words_within_the_budget(sizes, share, cap, seed):
    batch = batch_of(sizes, rows=4)
    result, _, _ = masked(batch, share, cap, seed)
    budget = min(cap, max(1, round((sum(sizes) + 2) * share)))
    for row in range(4):
        positions, words = chosen_positions(result, row), batch["word_ids"][row]
        assert len(positions) <= budget
        assert 0 not in words[positions]
        assert positions.tolist() == np.flatnonzero(np.isin(words, words[positions])).tolist()
        restored = result["input_ids"][row].copy()
        restored[positions] = result["masked_lm_ids"][row][: len(positions)]
        assert restored.tolist() == batch["input_ids"][row].tolist()
        assert not result["masked_lm_ids"][row][len(positions) :].any()


def test_the_choice_is_googles_greedy_one():
    sizes = np.random.default_rng(1).choice([1, 2, 3, 4], 68, p=[0.45, 0.45, 0.06, 0.04])
    batch = batch_of(sizes, rows=500, length=128)
    result, _, noise = masked(batch)
    for row in range(500):
        left, taken = round((sizes.sum() + 2) * 0.15), []
        for word in np.argsort(noise[row, 1 : len(sizes) + 1] // MAX_SEQ_LENGTH, kind="stable"):
            if sizes[word] <= left:
                left -= sizes[word]
                taken.append(word + 1)
        assert set(batch["word_ids"][row][chosen_positions(result, row)]) == set(taken)


@settings(max_examples=25)
@given(sizes=st.lists(st.integers(1, 5), min_size=1, max_size=40), seed=st.integers(0, 1000))
def test_tensorflow_gives_the_same_masks(sizes, seed):
    batch = batch_of(sizes, rows=3)
    expected, masking, noise = masked(batch, 0.3, 4, seed)
    actual = masking.apply(tf.nest.map_structure(tf.constant, batch), tf.constant(noise), TensorFlowOperations())
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name])


def test_each_token_of_a_word_has_its_own_draw():
    batch = batch_of([3], rows=5000)
    result, _, _ = masked(batch, share=1.0, cap=3)
    assert (result["masked_lm_positions"] == [1, 2, 3]).all()
    shown = result["input_ids"][:, 1:4]
    is_hidden, is_kept = shown == MASK, shown == batch["input_ids"][:, 1:4]
    assert is_hidden.mean() == pytest.approx(0.8, abs=0.015)
    assert is_kept.mean() == pytest.approx(0.1, abs=0.01)
    assert is_hidden.all(axis=1).mean() == pytest.approx(0.8**3, abs=0.025)
    swapped = {VOCABULARY.token(index) for index in shown[~is_hidden]}
    assert len(swapped) > 200
    assert not swapped & {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[unused1]"}


def test_a_word_over_the_cap_is_never_masked_in_part():
    result, _, _ = masked(batch_of([2, 1, 3], rows=300), share=1.0, cap=2)
    assert {tuple(chosen_positions(result, row)) for row in range(300)} == {(1, 2), (3,)}


def test_the_longest_length_masks_evenly():
    result, _, _ = masked(batch_of([2] * 2047, rows=40, length=MAX_SEQ_LENGTH), cap=615)
    assert (result["masked_lm_weights"].sum(axis=1) == 614).all()
    assert result["masked_lm_positions"][:, :614].mean() == pytest.approx(2048, rel=0.02)

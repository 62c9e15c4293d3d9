"""--eval_fraction sets dev examples aside."""

import collections
import random

import examples
import pytest
from helpers import read_results
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.errors import UserError
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.tasks import overlap
from wwm_tf.tasks.embedding.pairs import Pair
from wwm_tf.tasks.fine_tuning import dev_split
from wwm_tf.tasks.multiple_choice.question import Question


def split(rows, fraction=0.2, stratum=lambda example: example.label):
    return dev_split.split("rows", rows, stratum, fraction)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.sampled_from([0.1, 0.2, 0.5]))
@settings(max_examples=40)
def test_each_label_keeps_its_share_and_a_training_example(sizes, fraction):
    rows = [
        LabelledText(f"{label}-{n}", label=str(label)) for label, size in enumerate([20, *sizes]) for n in range(size)
    ]
    training, dev = split(rows, fraction)
    assert sorted([*training, *dev], key=rows.index) == rows
    wanted, found = (collections.Counter(example.label for example in part) for part in (rows, dev))
    assert all(abs(found[label] - fraction * size) <= 1 and found[label] < size for label, size in wanted.items())
    assert sorted(split(rows[::-1], fraction)[1], key=rows.index) == dev


def test_equal_texts_stay_on_one_side_whatever_their_labels_spaces_and_case():
    generator = random.Random(0)
    texts = (generator.choice(["a{}", "A {}"]).format(generator.randrange(100)) for _ in range(400))
    training, dev = split([LabelledText(text, str(n), generator.choice("xy")) for n, text in enumerate(texts)])
    assert not {row.text[1:].strip() for row in training} & {row.text[1:].strip() for row in dev}
    assert 70 <= len(dev) <= 90


def test_a_first_text_that_all_pairs_have_does_not_make_one_group():
    assert len(split([LabelledText("same", str(n), "x") for n in range(50)])[1]) == 10


def texts_in(pairs):
    return {text for pair in pairs for text in (pair.text, pair.text_b)}


@pytest.mark.parametrize("seed", range(3))
def test_pairs_that_share_either_text_stay_on_one_side(seed):
    generator = random.Random(seed)
    rows = [Pair(f"q{generator.randrange(900)}", f"p{n // 3}") for n in range(240)]
    rows += [Pair(row.text_b, row.text) for row in rows[::4]]
    training, dev = split(rows, stratum=lambda _: "")
    assert not texts_in(training) & texts_in(dev) and 50 <= len(dev) <= 70
    assert split(rows[::-1], stratum=lambda _: "")[1] == dev[::-1]


def test_a_large_chain_stays_in_training_if_enough_other_pairs_remain():
    rows = [*(Pair(str(n), str(n + 1)) for n in range(100)), *(Pair(f"q{n}", f"p{n // 2}") for n in range(100))]
    training, dev = split(rows, 0.1, lambda _: "")
    assert len(dev) == 20 and not texts_in(training) & texts_in(dev)


def test_a_group_counts_for_its_mean_score():
    rows = [Pair(f"q{n // 50}" if n < 200 else f"q{n}", f"p{n}", score=n % 5) for n in range(1000)]
    _, dev = split(rows, 0.1, lambda pair: pair.score)
    assert sum(pair.score for pair in dev) / len(dev) == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("partner", [lambda n: n + 1, lambda n: -1 - n % 2], ids=["one chain", "two answers"])
def test_pairs_that_are_all_linked_are_still_split_and_keep_their_reverses(partner):
    rows = [Pair(str(a), str(b)) for n in range(100) for a, b in ((n, partner(n)), (partner(n), n))]
    training, dev = split(rows, stratum=lambda _: "")
    assert 36 <= len(dev) <= 44 and all(Pair(row.text_b, row.text) not in training for row in dev)


def test_a_reversed_pair_is_the_same_example_only_for_embeddings():
    for kind, count in ((Pair, 1), (LabelledText, 0)):
        assert overlap.count(overlap.digests([kind("B", "a")]), [kind(" A", "b"), kind("a", "c")]) == count


def test_saved_digests_keep_their_values():
    assert overlap.digests([LabelledText("乙 B", "甲Σ"), LabelledText("好")]).tolist() == [
        15308247252853937575,
        4056541084812038199,
    ]


def test_the_blanks_of_a_passage_stay_on_one_side():
    blanks = ("#idiom#和____", "____和#idiom#")
    training, dev = split(
        [Question("", f"{n}{own}", ("甲", "乙"), line=n) for n in range(50) for own in blanks], 0.2, lambda _: ""
    )
    assert len(dev) == 20 and not {row.line for row in training} & {row.line for row in dev}


def test_scores_are_spread_over_their_range():
    _, dev = split([LabelledText(str(n)) for n in range(100)], 0.1, lambda example: float(example.text))
    assert [int(example.text) // 10 for example in dev] == list(range(10))


def test_examples_with_several_labels_give_their_share_although_most_combinations_are_single():
    generator = random.Random(0)
    rows = [LabelledText(str(n), label=tuple(generator.sample("abcdefghij", n % 5))) for n in range(100)]
    assert 18 <= len(split(rows)[1]) <= 22


def test_too_few_examples_are_refused():
    with pytest.raises(UserError, match="too few different examples"):
        split([LabelledText("same", label="x")] * 30)


@pytest.mark.slow
def test_a_run_trains_on_the_rest_and_its_dev_part_can_be_scored_again(cli):
    flags = {"train_file": examples.write_reviews("all.tsv", examples.reviews(20) * 2), "output_dir": "out"}
    output = cli("run_classifier", **flags, **examples.write_model("new"), eval_fraction=0.2, num_train_epochs=1)
    assert "8 of its 40 examples" in output and "from 32 examples" in output
    assert "examples_also_in_training" not in (results := read_results("out"))
    cli("run_classifier", "--do_eval", **flags, eval_fraction=0.2)
    assert read_results("out") == results
    assert "--eval_fraction=0.2, not 0.3" in cli.fails("run_classifier", **flags, eval_fraction=0.3, num_train_epochs=1)
    assert "without --eval_file" in cli.fails("run_classifier", **flags, eval_fraction=0.2, eval_file="all.tsv")
    assert "needs --train_file" in cli.fails("run_classifier", "--do_eval", eval_fraction=0.2, output_dir="out")

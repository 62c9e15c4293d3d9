import collections
import json
import operator
import random
from pathlib import Path

import numpy as np
import pypinyin
import pytest
from helpers import MASK, SEP, UNIQUE_VOCABULARY, read_records, read_results, segments, unmasked_ids, write_lines
from hypothesis import given
from hypothesis import strategies as st

from wwm_tf.pretraining.create import blocks, packing
from wwm_tf.text.characters import is_ideograph
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.macbert import ngrams

CREATE, TRAIN = "create_pretraining_data", ("run_pretraining", "--do_train")


@pytest.fixture
def create(cli):
    UNIQUE_VOCABULARY.write("vocab.txt")
    usual = {"recipe": "macbert", "vocab_file": "vocab.txt", "output_file": "records", "segmenter": "whitespace"}

    def create(lines, **flags):
        cli(CREATE, input_file=write_lines("text", lines), **usual | {"input_layout": "blocks"} | flags)
        return read_records("records")

    return create


def masked_words(records, size):
    """Yields each masked word, and what the model sees in its place. All the words have this size."""
    shown = np.take_along_axis(records["input_ids"], records["masked_lm_positions"], axis=1)
    used = (ids[records["masked_lm_weights"] > 0].reshape(-1, size) for ids in (records["masked_lm_ids"], shown))
    for pair in zip(*used, strict=True):
        yield tuple("".join(map(UNIQUE_VOCABULARY.token, ids)) for ids in pair)


def random_lines(words, count=200):
    generator = random.Random(0)
    return [" ".join(generator.choices(words, k=30)) for _ in range(count)]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=50), st.integers(1, 60), st.integers(0, 99))
def test_chosen_words_are_whole_and_fill_the_budget(sizes, budget, seed):
    row = [0, *(number if size else 0 for number, size in enumerate(sizes, 1) for _ in range(size or 1)), 0]
    word_ids = np.tile(row, (3, 1))
    starts, lengths = ngrams.choose(word_ids, np.full(3, budget), np.random.default_rng(seed))
    for index in range(3):
        is_own = starts // len(row) == index
        words = word_ids.take(starts[is_own]).tolist()
        assert words == sorted(set(words) - {0})
        assert (starts[is_own] % len(row)).tolist() == [row.index(word) for word in words]
        assert lengths[is_own].tolist() == [sizes[word - 1] for word in words]
        left = budget - lengths[is_own].sum()
        assert left >= 0
        assert all(size > left for word, size in enumerate(sizes, 1) if size and word not in words)


def test_a_word_becomes_a_synonym_or_else_a_sound_alike_or_else_is_respelled(create):
    others = [chr(code) + chr(code + 1) for code in range(0x5000, 0x5400, 2)]
    lines = [*random_lines(["高兴", "权利", "苹果"]), " ".join(others)]
    files = {"synonyms_file": write_lines("cilin", ["Ga01A01= 高兴 开心 乐呵呵"])}
    files["sound_alikes_file"] = write_lines("words", ["权力", "高星"])
    pairs = collections.Counter(masked_words(create(lines, dupe_factor=20, **files), 2))
    respelled = {shown for _, shown in pairs if shown != "苹果" and pypinyin.lazy_pinyin(shown) == ["ping", "guo"]}

    def share(word, *shown):
        return sum(pairs[word, other] for other in shown) / sum(n for (own, _), n in pairs.items() if own == word)

    assert [share("高兴", "开心"), share("权利", "权力")] == pytest.approx([0.8, 0.8], abs=0.02)
    assert [share(word, word) for word in ("高兴", "权利", "苹果")] == pytest.approx([0.1] * 3, abs=0.015)
    assert [share(word, *others) for word in ("高兴", "权利", "苹果")] == pytest.approx([0.1] * 3, abs=0.02)
    assert share("苹果", *respelled) == pytest.approx(0.8, abs=0.02)


def test_with_synonyms_only_any_other_word_becomes_a_random_word(create):
    lines = [*random_lines(["高兴", "苹果"]), " ".join(chr(code) * 2 for code in range(0x5000, 0x5400))]
    records = create(lines, confusions="synonyms", synonyms_file=write_lines("cilin", ["Ga01A01= 高兴 开心"]))
    shown = [shown for word, shown in masked_words(records, 2) if word == "苹果"]
    assert np.mean([word[0] == word[1] for word in shown]) == pytest.approx(0.9, abs=0.03)


def test_a_users_word_is_replaced_whole_even_if_no_other_word_is_as_long(create):
    term = "无民事行为能力人"
    records = create(random_lines(["无民事 行为 能力人"], 60), user_dict=write_lines("terms", [term]))
    pairs = list(masked_words(records, len(term)))
    assert {word for word, _ in pairs} == {term}
    assert np.mean([word == shown for word, shown in pairs]) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("length", [5, 16, 64])
def test_pairs_are_consecutive_and_cover_the_text_once(create, length):
    generator, characters = random.Random(0), map(chr, range(0x4E00, 0x9FA6))
    sizes = [[generator.randint(2, 6) for _ in range(generator.randint(2, 30))] for _ in range(120)]
    documents = [[" ".join(next(characters) for _ in range(size)) for size in document] for document in sizes]
    records = create([line for lines in documents for line in (*lines, "")], max_seq_length=length, dupe_factor=1)
    pairs = list(segments(records, UNIQUE_VOCABULARY))
    in_order = sorted(second + first if is_swapped else first + second for first, second, is_swapped in pairs)
    texts = ["".join(lines).replace(" ", "") for lines in documents]
    assert "".join(in_order) == "".join(texts)
    assert {text[0] for text in texts} <= {text[0] for text in in_order}
    assert np.mean([is_swapped for _, second, is_swapped in pairs if second]) == pytest.approx(0.5, abs=0.08)
    if length == 64:  # A broken sentence would give the order away.
        openings = {line[0] for lines in documents for line in lines}
        assert all(first[0] in openings and second[0] in openings for first, second, _ in pairs)


def test_an_exberts_added_words_are_masked_as_single_tokens(cli):
    folder = Path(__file__).parents[1] / "released/0.3.0/exbert"
    vocabulary = Vocabulary.read(str(folder / "vocab.txt"))
    word = vocabulary.token(vocabulary.largest_id)
    text = write_lines("text", [f"{word}。{word}。" * 20])
    cli(CREATE, recipe="macbert", input_file=text, vocab_file=folder, output_file="records", max_seq_length=32)
    assert len(word) > 1 and vocabulary.ids[word] in read_records("records")["masked_lm_ids"]


def test_packing_keeps_the_examples(create):
    def examples_of(records):
        rows = ({name: feature[row] for name, feature in records.items()} for row in range(len(records["input_ids"])))
        examples = (example for row in rows for example in packing.unpack(row))
        return sorted([example[name].tolist() for name in sorted(example)] for example in examples)

    lines = [part for line in random_lines(["权利", "全力", "苹果"], 20) for part in (line, "")]
    plain, packed = create(lines), create(lines, pack=True)
    assert len(packed["input_ids"]) < len(plain["input_ids"]) / 4
    assert examples_of(packed) == examples_of(plain)


@pytest.mark.slow
def test_the_papers_rates_hold_on_real_text(cli, reference, released):
    vocabulary, corpus = Vocabulary.read(str(released / "vocab.txt")), reference / "data/corpus/wiki.txt"
    lines = corpus.read_text("utf-8").splitlines()
    settings = blocks.TextSettings(vocabulary, True, "jieba")
    codes = blocks.code_tokens(settings, blocks.TextBlock("\n".join(lines), [0]))["codes"]
    text, begins_word = "".join(map(chr, blocks.ids_of(codes).tolist())), blocks.levels_of(codes) > 0
    flags = {"input_file": corpus, "vocab_file": released / "vocab.txt", "dupe_factor": 1, "num_workers": 1}
    flags |= {"remove_markup": False, "remove_duplicates": False, "remove_boilerplate": False}
    cli(CREATE, recipe="macbert", output_file="records", **flags)
    records = read_records("records")
    shown, original = records["input_ids"], unmasked_ids(records)
    assert vocabulary.ids["[MASK]"] not in shown
    assert records["masked_lm_weights"].sum() / records["input_mask"].sum() == pytest.approx(0.15, abs=0.001)
    assert records["next_sentence_labels"].mean() == pytest.approx(0.5, abs=0.03)

    sizes, outcomes = collections.Counter(), collections.Counter()
    for row in range(400):
        _, first, second = np.split(original[row], [1, *np.flatnonzero(original[row] == vocabulary.ids["[SEP]"])])[:3]
        parts = [first, second[1:]][:: -1 if records["next_sentence_labels"][row] else 1]
        start = text.find("".join(map(chr, np.concatenate(parts).tolist())))
        assert start >= 0
        is_first = np.roll(begins_word[start : start + sum(map(len, parts))], len(first) * (parts[0] is not first))
        edges = np.flatnonzero([1, *is_first[: len(first)], 1, *is_first[len(first) :], 1])
        positions = records["masked_lm_positions"][row][records["masked_lm_weights"][row] > 0]
        for ngram in np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1):
            own = edges[(edges >= ngram[0]) & (edges <= ngram[-1] + 1)]
            assert (own[0], own[-1]) == (ngram[0], ngram[-1] + 1)
            sizes[len(own) - 1] += 1
            for span in map(slice, own, own[1:]):
                old, new = ("".join(map(vocabulary.token, ids[row, span])) for ids in (original, shown))
                if all(map(is_ideograph, old)):
                    readings = ([pypinyin.lazy_pinyin(part)[0] for part in word] for word in (old, new))
                    is_alike = operator.eq(*readings) or pypinyin.lazy_pinyin(old) == pypinyin.lazy_pinyin(new)
                    outcomes["same" if old == new else "similar" if is_alike else "random"] += 1
    assert {size: count / sizes.total() for size, count in sizes.items()} == pytest.approx(
        {1: 0.4, 2: 0.3, 3: 0.2, 4: 0.1}, abs=0.015
    )
    assert {kind: count / outcomes.total() for kind, count in outcomes.items()} == pytest.approx(
        {"similar": 0.8, "random": 0.1, "same": 0.1}, abs=0.01
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"dynamic_masking": True}, "has no --dynamic_masking"),
        ({"do_whole_word_mask": False}, "replaces whole words"),
        ({"whole_word_prob": 0.5}, "replaces whole words"),
        ({"markers": "plain"}, "Leave out --markers"),
        ({"confusions": "none"}, "needs similar words"),
        ({"confusions": "synonyms"}, "needs --synonyms_file"),
        ({"replaced_word_prob": 0.5}, "needs markers"),
        ({"vocab_file": Path(__file__).parents[1] / "released/0.3.0/chinesebert"}, "reads pinyin"),
    ],
)
def test_options_that_do_not_fit_are_one_line(cli, tiny, flags, expected):
    usual = {"recipe": "macbert", "input_file": tiny.corpus, "vocab_file": tiny.vocab, "output_file": "out"}
    assert expected in cli.fails(CREATE, **usual | flags)


@pytest.mark.slow
def test_from_text_to_a_plain_bert(cli, tiny):
    shared = {"recipe": "macbert", "max_seq_length": 24}
    files = {"output_file": "train", "eval_output_file": "held_out", "eval_fraction": 0.2}
    summary = cli(CREATE, input_file=tiny.corpus, vocab_file=tiny.vocab, **shared | files)
    assert "swapped pairs" in summary and "a sound-alike" in summary
    records = read_records("train")
    assert records.keys() == read_records(tiny.records).keys()
    assert MASK not in records["input_ids"] and SEP not in records["masked_lm_ids"]
    report = cli("inspect", "train", num_examples=20)
    assert all(part in report for part in ("swapped pair\n", "pair in order\n", "→", "0.0% show [MASK]"))

    flags = shared | {"init_checkpoint": tiny.model, "output_dir": "model", "num_train_steps": 1, "train_batch_size": 2}
    assert "not made with --recipe=macbert" in cli.fails(*TRAIN, input_file=tiny.records, **flags)
    assert "Only one of" in cli.fails(*TRAIN, input_file="train", eval_file=tiny.held_out, **flags)
    assert "made alike" in cli.fails(*TRAIN, input_file=f"train,{tiny.records}", **flags)
    cli(*TRAIN, "--do_eval", input_file="train", eval_file="held_out", max_eval_steps=1, **flags)
    assert {"masked_lm_loss", "next_sentence_accuracy"} <= read_results("model").keys()
    for name in ("bert_config.json", "wwm_tf.json"):
        assert Path("model", name).read_text() == (tiny.model / name).read_text()
    assert "computes the same" in cli("convert_to_pytorch", "model", "bundle")
    assert json.loads(Path("bundle/config.json").read_text())["model_type"] == "bert"

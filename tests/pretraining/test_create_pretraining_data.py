import collections
import json
import os
import random
import re
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from helpers import CLS, SEP, UNIQUE_VOCABULARY, VOCABULARY, read_records, segments, snapshot, unmasked_ids
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.pretraining.create import blocks, disk_shuffle, instances
from wwm_tf.pretraining.create import run as creation
from wwm_tf.text.vocabulary import Vocabulary


def unique_documents(count, sentences, seed=0, lengths=(4, 14)):
    """No character but 。 occurs twice."""
    generator, characters = random.Random(seed), map(chr, range(0x4E00, 0x9FA6))

    def sentence():
        return "".join(next(characters) for _ in range(generator.randint(*lengths))) + "。"

    return [[sentence() for _ in range(sentences)] for _ in range(count)]


@pytest.fixture
def create(cli):
    """Writes each text to a file, creates records from them, and returns the records and the summary."""

    def run(*texts, vocabulary=UNIQUE_VOCABULARY, **flags):
        os.makedirs("corpus", exist_ok=True)
        for index, text in enumerate(texts):
            Path(f"corpus/{index}.txt").write_text(text, encoding="utf-8")
        vocabulary.write("vocab.txt")
        defaults = {"input_file": "corpus/*", "vocab_file": "vocab.txt", "output_file": "train.tfrecord"}
        summary = cli("create_pretraining_data", **(defaults | {"max_seq_length": 48} | flags))
        return (read_records("train.tfrecord") if os.path.exists("train.tfrecord") else None), summary

    return run


def google_layout(documents):
    return "\n\n".join("\n".join(document) for document in documents)


def test_records_have_googles_schema(create):
    records, summary = create(google_layout(unique_documents(30, 12)), max_seq_length=None)
    widths = {name: feature.shape[1] for name, feature in records.items()}
    assert widths == {
        **dict.fromkeys(["input_ids", "input_mask", "segment_ids"], 128),
        **dict.fromkeys(["masked_lm_positions", "masked_lm_ids", "masked_lm_weights"], 20),
        "next_sentence_labels": 1,
    }
    for ids, mask, segment in zip(unmasked_ids(records), records["input_mask"], records["segment_ids"], strict=True):
        first, last = np.flatnonzero(ids == SEP)
        assert ids[0] == CLS and 1 < first < last - 1
        assert mask.tolist() == [1] * (last + 1) + [0] * (127 - last) == (ids > 0).tolist()
        assert np.flatnonzero(segment).tolist() == list(range(first + 1, last + 1))
    for fact in ("as blocks", "30 documents", "0.00% [UNK]", "of tokens masked", "random pairs"):
        assert fact in summary


@pytest.mark.slow
def test_model_garden_reads_the_records(tiny, monkeypatch):
    # Model Garden imports it for its downloads, which this loader does not use.
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", mock.MagicMock())
    from official.nlp.data import pretrain_dataloader

    config = pretrain_dataloader.BertPretrainDataConfig(
        input_path=f"{tiny.records}*", seq_length=24, max_predictions_per_seq=4, global_batch_size=5
    )
    batch = next(iter(pretrain_dataloader.BertPretrainDataLoader(config).load()))
    assert batch["input_word_ids"].shape == (5, 24)
    assert batch["masked_lm_weights"].dtype == tf.float32


def test_whole_words_are_masked_together_unless_turned_off(create):
    def half_masked_words(**flags):
        records, _ = create("我们吃葡萄。\n" * 40, vocabulary=VOCABULARY, input_layout="blocks", **flags)
        first, second = ((records["masked_lm_ids"] == VOCABULARY.ids[character]).sum(1) for character in "葡萄")
        assert first.sum() > 20
        assert VOCABULARY.ids["##萄"] not in records["masked_lm_ids"]
        return (first != second).sum()

    assert half_masked_words() == 0
    assert half_masked_words(do_whole_word_mask=False) > 20


def test_the_cap_follows_the_length(create):
    records, _ = create(
        google_layout(unique_documents(4, 200)), max_seq_length=512, dupe_factor=2, input_layout="blocks"
    )
    assert records["masked_lm_ids"].shape[1] == 77
    assert records["masked_lm_weights"].sum() / records["input_mask"].sum() == pytest.approx(0.15, abs=0.003)


@pytest.mark.parametrize(
    ("documents", "separator"),
    [
        (unique_documents(1, 300), "\n\n"),
        (unique_documents(1, 300), "\n"),
        (unique_documents(2, 150), "\n"),
        (unique_documents(1, 200), ""),
        (unique_documents(1, 30, lengths=(60, 120)), "\n"),
        (unique_documents(40, 3), "\n"),
        (unique_documents(200, 1), "\n"),
    ],
    ids=["blank lines", "no blank line", "two files", "one line", "long sentences", "short files", "one sentence"],
)
def test_half_the_pairs_are_true_and_no_random_one_is(create, documents, separator):
    records, _ = create(*map(separator.join, documents), dupe_factor=5, input_layout="paragraphs")
    texts = ["".join(document) for document in documents]
    pairs = list(segments(records, UNIQUE_VOCABULARY))
    assert np.mean([is_random for *_, is_random in pairs]) == pytest.approx(0.5, abs=0.06)
    own_text = collections.Counter()
    for first, second, is_random in pairs:
        assert all(any(segment in text for text in texts) for segment in (first, second))  # Files never merge.
        if first != "。":  # That alone does not tell where it came from.
            assert any(first + second in text for text in texts) != is_random
        own_text.update(first if is_random else first + second)
    assert own_text == collections.Counter("".join(texts) * 5)  # Nothing is thrown away.


def test_random_segments_come_from_other_documents(create):
    documents = unique_documents(20, 15)
    records, _ = create(google_layout(documents))
    texts = ["".join(document) for document in documents]
    for first, second, is_random in segments(records, UNIQUE_VOCABULARY):
        if "。" not in (first, second):
            assert any(first in text and second in text for text in texts) != is_random


@settings(max_examples=150)
@given(
    levels=st.lists(st.sampled_from([0, 0, 0, 1, 1, 1, 2, 3]), max_size=80),
    length=st.integers(5, 24),
    next_sentence=st.booleans(),
    short=st.sampled_from([0.0, 0.5, 1.0]),
)
def test_any_text_is_covered_once_by_instances_that_fit(levels, length, next_sentence, short):
    block = np.array([blocks.DOCUMENT, *levels], np.int32)
    boundaries = instances.Boundaries.of(block, np.ones(len(block), bool), offset=0)
    rules = instances.InstanceSettings(length, next_sentence, short)
    made = instances.make_instances(boundaries, boundaries, rules, 1, np.random.default_rng(length))
    covered = []
    for (a, b), (a_length, b_length), is_random in made:
        assert a_length > 0 and (b_length > 0) == next_sentence and a_length + b_length <= rules.text_tokens
        assert (b != a + a_length) == is_random
        assert b + b_length <= len(block) and blocks.DOCUMENT not in block[b + 1 : b + b_length]
        own = range(a, a + a_length + (0 if is_random else b_length))
        assert blocks.DOCUMENT not in block[own[1:]]
        covered += own
    assert covered == list(range(len(block)))


def test_full_sequences_without_pairs_and_unmasked_records(create):
    documents = unique_documents(3, 100)
    records, summary = create(google_layout(documents), do_next_sentence=False, dynamic_masking=True, short_seq_prob=0)
    assert "masked_lm_ids" not in records and "no pairs" in summary
    assert not records["segment_ids"].any() and not records["next_sentence_labels"].any()
    assert records["input_mask"].mean() > 0.9
    assert ((records["word_ids"] > 0) == (records["input_ids"] > SEP)).all()
    written = "".join(first for first, *_ in segments(records, UNIQUE_VOCABULARY))
    assert sorted(written) == sorted("".join(map("".join, documents)))


@pytest.mark.parametrize(("count", "sentences", "copies"), [(1, 1800, 1), (600, 3, 1), (1, 12, 1), (60, 20, 3)])
def test_held_out_text_is_never_trained_on_even_where_the_corpus_repeats(create, count, sentences, copies):
    documents = unique_documents(count, sentences)
    flags = {"input_layout": "blocks", "remove_duplicates": False, "remove_boilerplate": False, "dupe_factor": 3}
    records, _ = create(google_layout(documents * copies), eval_output_file="eval.tfrecord", **flags)
    trained, held_out = (set(unmasked_ids(r).ravel()) - set(range(7)) for r in (records, read_records("eval.tfrecord")))
    assert held_out and not trained & held_out
    assert len(trained | held_out) == len(set("".join(map("".join, documents)))) - 1
    if sentences * count > 100:
        assert len(held_out) / len(trained) == pytest.approx(0.01, abs=0.003)


def test_a_held_out_line_is_dropped_wherever_else_it_stands(create):
    lines = unique_documents(1, 1500, lengths=(8, 14))[0] * 2
    random.Random(0).shuffle(lines)
    records, summary = create(
        "\n".join(lines), eval_output_file="other/eval.tfrecord", dupe_factor=1, input_layout="blocks"
    )
    trained, held_out = (set(unmasked_ids(r).ravel()) for r in (records, read_records("other/eval.tfrecord")))
    assert len(held_out) > 100 and trained & held_out <= set(range(7))
    assert float(re.search(r"([\d.]+)% held out", summary)[1]) == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_records_are_shuffled_across_blocks_and_the_same_for_any_workers(create, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(creation, "_BYTES_PER_WORKER", 1000)
    monkeypatch.setattr(disk_shuffle, "ROWS_IN_MEMORY", 1000)
    text, flags = google_layout(unique_documents(150, 12)), {"eval_output_file": "eval.tfrecord", "dupe_factor": 12}
    records, _ = create(text, num_workers=1, **flags)
    alone = snapshot(".")
    create(text, num_workers=3, **flags)
    assert snapshot(".") == alone
    places = unmasked_ids(records)[:, 1]
    assert abs(np.corrcoef(places, np.arange(len(places)))[0, 1]) < 0.05
    create(text, random_seed=1, **flags)
    assert Path("train.tfrecord").read_bytes() != alone[Path("train.tfrecord")]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_corpus(cli, tiny, monkeypatch):
    for module, name, value in [
        (blocks, "BLOCK_CHARACTERS", 20_000),
        (disk_shuffle, "ROWS_IN_MEMORY", 5000),
        (creation, "_POSITIONS_AT_ONCE", 20_000),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("wwm_tf.readers.corpus._SAMPLE_CHARACTERS", 5000)
    monkeypatch.setattr("wwm_tf.readers.cleaning.batches.BATCH_CHARACTERS", 20_000)
    monkeypatch.setattr("wwm_tf.readers.cleaning.repeats.ROWS_IN_MEMORY", 3000)
    peaks = []
    for copies in (1, 300, 3000):  # The first only loads the segmenter.
        Path("corpus.txt").write_text((tiny.corpus.read_text("utf-8") + "\n") * copies, encoding="utf-8")
        tracemalloc.start()
        flags = {"input_file": "corpus.txt", "vocab_file": tiny.vocab, "output_file": "r", "dupe_factor": 1}
        cli("create_pretraining_data", num_workers=1, remove_duplicates=False, remove_boilerplate=False, **flags)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_shards_are_even_and_replace_an_earlier_split(create):
    text = google_layout(unique_documents(20, 10))
    whole, _ = create(text)
    create(text, num_shards=7)
    create(text, num_shards=3)
    shards = sorted(Path().glob("train.tfrecord*"))
    assert [path.name for path in shards] == [f"train.tfrecord-0000{index}-of-00003" for index in range(3)]
    counts = [json.loads(path.read_text())["records"] for path in sorted(Path().glob("*.json"))]
    assert counts == [len(read_records(path)["input_ids"]) for path in shards]
    assert max(counts) - min(counts) <= 1
    np.testing.assert_array_equal(unmasked_ids(read_records(*shards)), unmasked_ids(whole))
    create(text, output_file="a.tfrecord,b.tfrecord")
    assert len(read_records("a.tfrecord", "b.tfrecord")["input_ids"]) == sum(counts)


def test_lower_casing_follows_the_vocabulary_and_not_a_stale_tokenizer_config(cli, create):
    os.mkdir("hub")
    VOCABULARY.write("hub/vocab.txt")
    Path("hub/tokenizer_config.json").write_text('{"do_lower_case": false}')
    flags = {"vocab_file": "hub", "dynamic_masking": True}
    assert VOCABULARY.ids["gpu"] in create("我用GPU训练", **flags)[0]["input_ids"]
    assert VOCABULARY.ids["gpu"] not in create("我用GPU训练", do_lower_case=False, **flags)[0]["input_ids"]
    Vocabulary((*VOCABULARY.entries, "GPU")).write("hub/vocab.txt")
    assert len(VOCABULARY) in create("我用GPU训练", **flags)[0]["input_ids"]


@pytest.mark.slow
def test_the_statutes_come_out_right_with_default_flags(cli, reference, released):
    statutes = reference / "data/corpus/statutes"
    summary = cli("create_pretraining_data", input_file=statutes, vocab_file=released, output_file="r", dupe_factor=1)
    records = read_records("r")
    assert "9 files as paragraphs" in summary and "9 documents" in summary
    assert records["next_sentence_labels"].mean() == pytest.approx(0.5, abs=0.03)
    assert records["input_mask"].mean() > 0.9
    assert records["masked_lm_weights"].sum() / records["input_mask"].sum() == pytest.approx(0.15, abs=0.005)


def test_records_from_and_to_a_url(cli, tiny):
    tf.io.gfile.makedirs("ram://creation/corpus")
    for source, name in ((tiny.corpus, "corpus/a.txt"), (tiny.vocab, "vocab.txt")):
        tf.io.gfile.copy(str(source), f"ram://creation/{name}", overwrite=True)
    remote = {"input_file": "ram://creation/corpus/*.txt", "vocab_file": "ram://creation/vocab.txt"}
    cli("create_pretraining_data", output_file="ram://creation/r.tfrecord", **remote)
    cli("create_pretraining_data", input_file=tiny.corpus, vocab_file=tiny.vocab, output_file="r")
    assert tf.io.gfile.GFile("ram://creation/r.tfrecord", "rb").read() == Path("r").read_bytes()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"input_file": "nothing-*.txt"}, "nothing-*.txt: no such file"),
        ({"input_file": "corpus.txt,blank.txt"}, "blank.txt: holds no text"),
        ({"input_file": "invisible.txt"}, "invisible.txt: holds no text"),
        ({"input_file": "gbk.txt"}, "gbk.txt:1: not UTF-8"),
        ({"vocab_file": "missing.txt"}, "missing.txt: no such file"),
        ({"vocab_file": "blank.txt"}, "blank.txt: not a BERT vocabulary"),
        ({"output_file": "corpus.txt"}, "would replace corpus.txt, which --input_file reads"),
        ({"output_file": "."}, "is a folder"),
        ({"output_file": "corpus.txt/r"}, "corpus.txt"),
        ({"eval_output_file": "corpus.txt/e"}, "corpus.txt/e"),
        ({"output_file": "pipe"}, "pipe: exists and does not hold records"),
        ({"eval_output_file": "./r"}, "named twice"),
        ({"num_shards": 5000}, "cannot fill 5000 files"),
        ({"segmenter": "whitespace"}, "--segmenter=whitespace is for text already cut"),
        ({"input_file": "one.txt", "eval_output_file": "e"}, "only one distinct sentence"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tiny, flags, expected):
    contents = {"blank.txt": "\n\n", "invisible.txt": "\u200b", "one.txt": "图书馆。"}
    for name, text in (contents | {"corpus.txt": tiny.corpus.read_text("utf-8")}).items():
        Path(name).write_text(text, encoding="utf-8")
    Path("gbk.txt").write_text("图书馆", encoding="gbk")
    os.mkfifo("pipe")
    before = snapshot("."), os.listdir()
    defaults = {"input_file": "corpus.txt", "vocab_file": tiny.vocab, "output_file": "r"}
    assert expected in cli.fails("create_pretraining_data", **(defaults | flags))
    assert (snapshot("."), os.listdir()) == before


def test_inspect_marks_the_masked_words(cli, create):
    create("图书馆", vocabulary=VOCABULARY, do_next_sentence=False, masked_lm_prob=0.6)
    shown = cli("inspect", "train.tfrecord", num_examples=2)
    assert shown.count("[CLS]⟦图书馆⟧[SEP]") == 2
    assert "10 records of length 48" in shown and "60.0% of tokens masked" in shown
    os.rename("vocab.txt", "moved.txt")
    assert "--vocab_file" in cli.fails("inspect", "train.tfrecord")
    create("图书馆", vocabulary=VOCABULARY, do_next_sentence=False, masked_lm_prob=0.6, dynamic_masking=True)
    assert "⟦图书馆⟧" in cli("inspect", "train.tfrecord", vocab_file="moved.txt")

"""What an embedding file is read as, and which loss it chooses."""

import json
import types

import pytest
from helpers import write_lines

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.embedding.data_set import EmbeddingFiles
from wwm_tf.tasks.embedding.head import EmbeddingHead
from wwm_tf.tasks.embedding.options import EmbeddingOptions

A, B, C, D = "今晚有雨。", "夜里会下雨。", "房间很干净。", "票价是十元。"
MODEL = types.SimpleNamespace(config=types.SimpleNamespace(hidden_dropout_prob=0.1))
SCORED, MATCHES = [(A, B, 3.8, ""), (C, D, 0, "")], [(A, B, None, ""), (C, D, None, "")]
BINARY, BARE = [(A, B, 1, ""), (C, D, 0, "")], [(A, None, None, ""), (C, None, None, "")]

NUMBERED = {"text_column": "1", "text_b_column": "2"}


def json_lines(*rows):
    return [json.dumps(row) for row in rows]


@pytest.fixture
def read(tmp_path):
    def read(name, lines, head=None, needs_labels=True, **flags):
        read.data = EmbeddingFiles(EmbeddingOptions(output_dir="out", train_file=name, **flags))
        return read.data.read(DataFile(write_lines(tmp_path / name, lines)), head, needs_labels)

    return read


@pytest.mark.parametrize(
    ("name", "lines", "flags", "loss", "expected"),
    [
        ("a.txt", [f"{A}\t{B}\t3.8", f"{C}\t{D}\t0"], {}, "cosent", SCORED),
        ("a.txt", [f"{A},{B},3.8", f"{C},{D},0"], {}, "cosent", SCORED),
        ("a.tsv", [f"3.8\t{A}\t{B}", f"0\t{C}\t{D}", f"-\t{A}\t{D}", f"2\t\t{D}"], {}, "cosent", SCORED),
        ("a.csv", ["\ufeffID;Sentence1;Sentence2;Score", f"7;{A};{B};3,8", f"9;{C};{D};0"], {}, "cosent", SCORED),
        ("a.csv", ["句子1,句子2,标签", f"{A},{B},相似", f"{C},{D},不相似"], {}, "cosent", BINARY),
        ("a.tsv", [f"{A}\t{B}\tneutral", f"{C}\t{D}\tcontradiction"], {}, "cosent", BINARY),
        ("a.txt", [f"{A}\t{B}", f"{C}\t{D}"], {}, "in_batch_negatives", MATCHES),
        ("a.txt", [f"{A}\t{B}\t1", f"{C}\t{D}\t1"], {}, "in_batch_negatives", MATCHES),
        ("a.csv", ["positive,query", f"{B},{A}", f"{D},{C}"], {}, "in_batch_negatives", MATCHES),
        (
            "a.csv",
            ["q,a,year", f"{A},{B},2020", f"{C},{D},2021"],
            {"text_column": "q", "text_b_column": "a", "ignore_other_columns": True},
            "in_batch_negatives",
            MATCHES,
        ),
        (
            "a.jsonl",
            json_lines({"query": A, "pos": [B], "neg": [D]}, {"query": C, "pos": [D]}),
            {},
            "in_batch_negatives",
            [(A, B, None, D), (C, D, None, "")],
        ),
        ("a.csv", ["text_a,text_b,label,source", f"{A},{B},1,web", f"{C},{D},0,news"], {}, "cosent", BINARY),
        ("a.csv", ["query,sentence1,sentence2,label", f"甲,{A},{B},1", f"乙,{C},{D},0"], {}, "cosent", BINARY),
        ("a.csv", ["sent1,sent2,label", f"{A},{B},1", f"{C},{D},0"], {}, "cosent", BINARY),
        ("a.csv", ["target,source", f"{B},{A}", f"{D},{C}"], {}, "in_batch_negatives", MATCHES),
        ("a.csv", ["query,pos", f"{A},['{B}']", f"{C},['{D}']"], {}, "in_batch_negatives", MATCHES),
        ("a.tsv", [f"{A}\t{B}\t匹配", f"{C}\t{D}\t不匹配"], NUMBERED, "cosent", BINARY),
        ("a.tsv", [f"dev-1\t{A}", f"dev-2\t{C}"], {}, "simcse", BARE),
        ("a.txt", [A, "", C], {}, "simcse", BARE),
        ("a.csv", ["text,label", f"{A},1", f"{C},0"], {"text_column": "text"}, "simcse", BARE),
    ],
)
def test_the_data_picks_the_loss(read, name, lines, flags, loss, expected):
    examples = read(name, lines, **flags)
    assert [(item.text, item.text_b, item.score, item.negative) for item in examples] == expected
    assert read.data.new_head(examples, MODEL).loss == loss
    assert read.data.deciding_metric == ("eval_mrr" if loss == "in_batch_negatives" else "eval_spearman")


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.txt", [f"{A} {B} 4", f"{C} {D} 0"], "Separate the columns with tabs"),
        ("a.tsv", [f"{A}\t{B}\t{C}", f"{C}\t{D}\t{A}"], "cannot tell which columns hold the texts"),
        ("a.tsv", [f"{A}\t{B}\t4", f"{C}\t{D}\t0", f"{C}\t{A}\t较高"], "a.tsv:3: '较高' is not a score"),
        ("a.tsv", [f"{A}\t{B}\t0", f"{C}\t{D}\t0"], "no pair has a higher score"),
        ("a.csv", ["query,positive,year", f"{A},{B},2020", f"{C},{D},2021"], "whether year holds the scores"),
        ("a.csv", ["text,label", f"{A},1", f"{C},0"], "only one text in each row"),
        ("a.tsv", [f"{A}{n}\t{'好差'[n % 2]}评" for n in range(30)], "column 2 has few values"),
        ("a.csv", ["query,answer,verdict", *(f"{A},{B},{word}" for word in "对错" * 3)], "verdict has few values"),
        ("a.jsonl", json_lines({"query": A, "pos": [B, C]}), "holds several texts"),
        ("a.csv", ["query,pos", f"{A},['{B}' '{C}']"], "holds several texts"),
        ("a.csv", ["question,context,answer", f"{A},{B},{C}"], "both answer and context could be the text_b"),
        ("a.csv", ["source,target", f"{A},1", f"{C},0"], "whether target holds the scores"),
        ("a.txt", [""], "is empty"),
    ],
)
def test_a_doubtful_file_is_refused(read, name, lines, message):
    with pytest.raises(UserError, match=message):
        read(name, lines)


@pytest.mark.parametrize("flags", [{}, NUMBERED], ids=str)
@pytest.mark.parametrize(
    "header",
    ["sentence1,sentence2,target", "question1,question2,is_duplicate", "question,answer,category", "问题,答案,class"],
)
def test_a_further_column_of_numbers_is_neither_dropped_nor_taken_for_scores(read, header, flags):
    lines, last = [header, f"{A},{B},1", f"{C},{D},0"], header.split(",")[-1]
    with pytest.raises(UserError, match=f"whether {last} holds the scores.*--label_column.*--ignore_other_columns"):
        read("a.csv", lines, **flags)
    assert [item.score for item in read("a.csv", lines, label_column=last, **flags)] == [1, 0]
    assert [item.is_match for item in read("a.csv", lines, ignore_other_columns=True, **flags)] == [True, True]


def test_a_further_column_of_few_words_is_noticed_even_in_a_sorted_file(read):
    lines = [f"{A}{n}\t{B}{n}\t{'对错'[n >= 1000]}" for n in range(1010)]
    with pytest.raises(UserError, match="column 3 has few values"):
        read("a.tsv", lines, **NUMBERED)
    assert all(item.is_match for item in read("a.tsv", lines, ignore_other_columns=True, **NUMBERED))


def test_a_field_may_first_appear_in_any_row(read):
    first = [{"query": A, "pos": B}] * 1001
    assert read("a.jsonl", json_lines(*first, first[0] | {"neg": C}))[-1].negative == C
    scored = read("a.jsonl", json_lines(*first, first[0] | {"score": 0}, first[0] | {"score": 2}))
    assert [item.score for item in scored] == [0, 2]
    with pytest.raises(UserError, match='jsonl:1: has no "positive"'):
        read("a.jsonl", json_lines(*[{"query": A}] * 1001, {"query": A, "positive": B}))


def test_a_column_of_shuffled_ids_is_not_taken_for_scores(read):
    assert all(item.is_match for item in read("a.tsv", [f"{n * 7 % 41}\t{A}{n}\t{B}{n}" for n in range(40)]))


def test_bare_texts_cannot_be_scored(read):
    with pytest.raises(UserError, match="only pairs can be scored"):
        read("dev.txt", [A, C], EmbeddingHead())


@pytest.mark.parametrize(
    ("loss", "ending", "are_matches"),
    [("cosent", "", False), ("in_batch_negatives", "", True), ("in_batch_negatives", "\t1", False)],
)
def test_pairs_to_predict_match_only_if_they_are_like_the_training_pairs(read, loss, ending, are_matches):
    examples = read("test.tsv", [f"{A}\t{B}{ending}", f"{C}\t{D}{ending}"], EmbeddingHead(loss), needs_labels=False)
    assert [(item.score, item.is_match) for item in examples] == [(None, are_matches)] * 2


def test_sts_b_is_read_as_published(reference):
    data = EmbeddingFiles(
        options := EmbeddingOptions(output_dir="o", data_dir=f"{reference}/data/sts_b", do_train=True)
    )
    train, dev = (data.read(options.file(split), None, True) for split in ("train", "eval"))
    assert (len(train), len(dev), {item.score for item in dev}) == (5231, 1458, {0, 1, 2, 3, 4, 5})

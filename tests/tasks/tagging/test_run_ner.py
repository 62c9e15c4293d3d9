import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from examples import CONFIG, VOCABULARY, column_lines, sentences, write_model
from helpers import read_checkpoint, read_json_lines, read_results, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.tasks.tagging.head import TaggerConfig
from wwm_tf.tasks.tagging.model import Tagger
from wwm_tf.tasks.tagging.processor import TaggingProcessor
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity

RUN = "run_ner"
LABELS = ("O", "B-LOC", "M-LOC", "E-LOC", "S-LOC", "B-ORG", "E-ORG")


@pytest.fixture
def flags(tmp_path):
    train = write_lines(tmp_path / "train.bmes", column_lines(sentences(160)))
    dev = write_lines(tmp_path / "dev.bmes", column_lines(sentences(20, seed=1)))
    return {"train_file": train, "eval_file": dev, "learning_rate": 0.01, "train_batch_size": 8, "num_train_epochs": 2}


def new_processor(head, length=16):
    """Its CRF, if it has one, has random scores."""
    settings = Settings(True, max_seq_length=length, head=head)
    generator, tags = np.random.default_rng(0), len(head.labels)

    def read_weight(name):
        return generator.normal(0, 0.5, [tags, tags] if name == "crf/transitions" else [tags])

    return TaggingProcessor(Description("tiny", BertConfig(**CONFIG), VOCABULARY, settings), read_weight)


@pytest.mark.parametrize(
    ("head", "over_bert"), [("softmax", True), ("crf", True), ("bigru_crf", True), (None, False), ("crf", False)]
)
@pytest.mark.slow
def test_each_head_learns_and_tags_plain_text_with_no_further_flag(cli, flags, head, over_bert):
    model = write_model("new") if over_bert else {"embedding_size": 32}
    if over_bert and head != "softmax":
        model |= {"crf_lr_multiplier": 10, "rnn_lr_multiplier": 1 if head == "bigru_crf" else None}
    rnn_size = 8 if head in (None, "bigru_crf") else None
    cli(RUN, output_dir="out", head=head, rnn_size=rnn_size, **flags | model | {"num_train_epochs": 4})
    assert read_results("out")["eval_f1"] > 0.95
    cli(RUN, init_checkpoint="out", output_dir="tagged", predict_file=write_lines("new.txt", ["的小林 在杭州"]))
    person, place = ({"start": 1, "end": 3, "type": "PER"}, {"start": 5, "end": 7, "type": "LOC"})
    expected = {"text": "的小林 在杭州", "entities": [person | {"text": "小林"}, place | {"text": "杭州"}]}
    assert read_json_lines("tagged/predictions.jsonl") == [expected]


@pytest.mark.slow
def test_long_sentences_are_trained_on_and_tagged_whole(cli, flags):
    long = [
        ("".join(text for text, _ in group), shifted(group)) for group in (sentences(8, seed) for seed in range(20))
    ]
    write_lines(flags["train_file"], column_lines(long))
    write_lines(flags["eval_file"], column_lines([("的" * 38 + "杭州", [Entity(38, 40, "LOC")]), long[0]]))
    model = write_model("new") | {"crf_lr_multiplier": 10, "max_seq_length": 16, "predict_file": flags["eval_file"]}
    cli(RUN, output_dir="out", **flags | model | {"num_train_epochs": 4})
    results = read_results("out")
    assert results["eval_f1"] == 1 and results["eval_loss"] < 0.1
    assert read_json_lines("out/predictions.jsonl")[0]["entities"] == [
        {"start": 38, "end": 40, "type": "LOC", "text": "杭州"}
    ]
    *table, overlap = cli("score", flags["eval_file"], "out/predictions.jsonl").splitlines()
    assert table == Path("out/eval_report.txt").read_text().splitlines()
    assert overlap.startswith("1 of the 2 examples") and results["examples_also_in_training"] == 1


def shifted(group):
    offsets = np.cumsum([0, *(len(text) for text, _ in group)]).tolist()
    return [
        Entity(e.start + at, e.end + at, e.type) for at, (_, found) in zip(offsets, group, strict=False) for e in found
    ]


def tagged_by_perfect_scores(sentence, length=16):
    rows, decode = new_processor(TaggerConfig(LABELS, "crf"), length).encode([sentence])
    assert rows.lengths.max() <= length
    return decode([{"emissions": 100 * np.eye(len(LABELS))[tags]} for tags in rows.batch(width=length)["tag_ids"]])[0]


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("去한 杭州", 3, 5),
        ("龘\u200b杭州", 2, 4),
        ("用iPhone12拍", 2, 7),
        ("在Blue Lab里", 1, 9),
        ("去cafe\u0301了", 1, 6),
        ("啊" * 38 + "杭州", 38, 40),
    ],
)
def test_entities_are_right_to_the_character(text, start, end):
    entities = [Entity(start, end, "LOC")]
    assert tagged_by_perfect_scores(TaggedSentence(text, tuple(entities))) == entities


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.text("啊 한a1龘\u200b", max_size=9), st.text("杭한b", min_size=1, max_size=12)), max_size=4),
    st.integers(5, 20),
)
def test_any_windows_give_every_entity_back(parts, length):
    text, entities = "", []
    for before, name in parts:
        entities.append(Entity(len(text + before), len(text := text + before + name), "LOC"))
    assert tagged_by_perfect_scores(TaggedSentence(text, tuple(entities)), length) == entities


def test_a_sentences_scores_do_not_depend_on_its_batch():
    processor = new_processor(TaggerConfig(LABELS, "bilstm_crf", rnn_size=4))
    weights.randomize(model := Tagger(processor.description), 0, 0.5)
    rows, _ = processor.encode([TaggedSentence("我住杭州", (Entity(2, 4, "LOC"),)), TaggedSentence("啊" * 12)])
    alone, together = (
        model.scored_outputs(tf.nest.map_structure(tf.constant, rows.batch(numbers, width)))
        for numbers, width in (([0], 6), ([0, 1, 2], 16))
    )
    np.testing.assert_allclose(together["emissions"][0, :4], alone["emissions"][0, :4], atol=1e-5)
    np.testing.assert_allclose(together["loss"].numpy()[[0, 2]], [alone["loss"][0], 0], atol=1e-5)


@pytest.mark.slow
def test_the_crf_has_its_own_learning_rate(cli, flags):
    flags |= write_model("new") | {"num_train_epochs": 0.01, "eval_file": None, "learning_rate": 1e-4}
    saved = []
    for multiplier in (0, 1, 100):
        cli(RUN, output_dir=f"out{multiplier}", crf_lr_multiplier=multiplier, **flags)
        saved.append(read_checkpoint(f"out{multiplier}/model.ckpt-1"))
    slow, fast = (np.abs(tensors["crf/transitions"] - saved[0]["crf/transitions"]).max() for tensors in saved[1:])
    assert slow > 0 and fast == pytest.approx(100 * slow, rel=0.01)
    assert (saved[0]["output_weights"] == saved[2]["output_weights"]).all()
    labels = json.loads(Path("out1/wwm_tf.json").read_text())["head"]["labels"]
    assert labels == ["O", "B-LOC", "M-LOC", "E-LOC", "B-PER", "E-PER"]


@pytest.mark.parametrize(
    "labels", [("O", "I-LOC", "I-PER"), ("X", "O", "B-LOC", "I-LOC", "[CLS]", "[SEP]"), ("O", "B_LOC", "I_LOC")]
)
def test_the_scores_of_a_tagger_from_elsewhere_become_entities(labels):
    inside = next(index for index, label in enumerate(labels) if label in ("I-LOC", "I_LOC"))
    _, decode = new_processor(TaggerConfig(labels, tags_tokens=True)).encode([TaggedSentence("我住杭州")])
    assert decode([{"emissions": np.eye(len(labels))[[0, 0, inside, inside]]}]) == [[Entity(2, 4, "LOC")]]


@pytest.mark.slow
def test_the_flags_of_a_file_reach_its_reader(cli):
    rows = ["a\tb\tc", "0 1 2\t备注\t去 杭 州", "1 2 0\t备注\t苏 州 好"]
    flags = {"text_column": "c", "label_column": "a", "tag_names": "O,B-LOC,I-LOC", "head": "softmax"}
    path = write_lines("rows.tsv", rows)
    cli(RUN, train_file=path, predict_file=path, output_dir="out", num_train_epochs=1, embedding_size=4, **flags)
    assert [line["text"] for line in read_json_lines("out/predictions.jsonl")] == ["去杭州", "苏州好"]
    assert json.loads(Path("out/wwm_tf.json").read_text())["head"]["labels"] == ["O", "B-LOC", "I-LOC"]


@pytest.mark.slow
def test_a_tagger_without_bert_resumes_and_is_refused_elsewhere(cli, flags):
    flags |= {"output_dir": "out", "head": "softmax", "embedding_size": 8}
    cli(RUN, **flags | {"num_train_epochs": 0.1})
    assert "Resuming" in cli(RUN, **flags | {"num_train_epochs": 0.2})
    assert "another head" in cli.fails(RUN, **flags | {"head": "crf"})
    assert "no class" in cli.fails("convert_to_pytorch", "out", "bundle")
    assert "It can tag." in cli.fails("fill_mask", "out", "在[MASK]州")
    assert "was fine-tuned by run_ner.py" in cli.fails(
        "run_classifier", output_dir="out", predict_file=flags["eval_file"]
    )

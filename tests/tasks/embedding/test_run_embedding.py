"""run_embedding from the command to its bundle and exports, on texts that are similar if they name the same thing."""

import json
import random
import shutil
from pathlib import Path

import examples
import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from helpers import ROOT, assert_same_tensors, read_checkpoint, read_json_lines, read_results, write_lines
from interruptions import train_and_copy
from replicas import two_replicas, without_plots

import wwm_tf
from wwm_tf.cli.dispatch import dispatch
from wwm_tf.runtime import connection

pytestmark = pytest.mark.slow
THINGS = ("杭州", "青山镇", "小林", "阿明", "好吃", "展品")
TEXTS = ["杭州的", "这也是杭州", "小林在GPU[SEP]", "的了" * 40 + "好吃"]


def pairs(count, seed):
    """(text, text_b, 1 if they name the same thing)"""
    generator = random.Random(seed)

    def text(thing):
        return "".join(generator.choices(examples.FILLER, k=generator.randint(1, 6))) + thing

    things = (generator.sample(THINGS, 2) for _ in range(count))
    return [(text(own[0]), text(own[n % 2]), str(1 - n % 2)) for n, own in enumerate(things)]


def write(path, rows):
    return write_lines(path, map("\t".join, rows))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a run on scored pairs, and its command line."""
    folder = tmp_path_factory.mktemp("embedding")
    flags = examples.write_model(folder / "new") | {"train_file": write(folder / "train.txt", pairs(96, 0))}
    flags |= dict.fromkeys(("eval_file", "predict_file"), write(folder / "dev.txt", pairs(30, 1)))
    flags |= {"optimizer": "adamw", "learning_rate": 0.003}
    flags |= {"train_batch_size": 16, "num_train_epochs": 5, "max_seq_length": 16}
    line = ["run_embedding", *(f"--{name}={value}" for name, value in flags.items())]
    train_and_copy(line, folder, 8)
    return folder / "out", line


@pytest.fixture(scope="module")
def model(trained):
    return wwm_tf.load(trained[0])


def test_it_learns_and_every_way_to_score_it_agrees(trained, model, cli):
    folder, (texts, second_texts, scores) = trained[0], zip(*pairs(30, 1), strict=True)
    dev, spearman = folder.parent / "dev.txt", read_results(folder)["eval_spearman"]
    assert spearman > 0.8  # With two scores, 0.87 is the highest possible.
    cosines = model.similarity(texts, second_texts)
    assert scipy.stats.spearmanr(list(map(int, scores)), cosines).statistic == pytest.approx(spearman, abs=1e-6)
    assert model.evaluate(dev)["spearman"] == pytest.approx(spearman, abs=1e-6)
    assert f"{spearman:.4f}" in cli("score", dev, folder / "predictions.jsonl")
    cli("predict", folder, dev, task="similarity", output_file="new.jsonl")
    for path in ("new.jsonl", folder / "predictions.jsonl"):
        np.testing.assert_allclose([line["similarity"] for line in read_json_lines(path)], cosines, atol=1e-5)


def test_matching_pairs_are_ranked_among_all_of_them(model, monkeypatch):
    monkeypatch.setattr("wwm_tf.serving.texts._TEXTS_AT_ONCE", 2)
    rows = [{"query": f"这{thing}", "positive": f"{thing}的"} for thing in THINGS]
    cosines = model.embed([row["query"] for row in rows]) @ model.embed([row["positive"] for row in rows]).T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(axis=1)
    scores = model.evaluate(rows)
    assert (scores["recall_at_1"], scores["mrr"]) == pytest.approx((np.mean(ranks == 1), np.mean(1 / ranks)))


def test_vectors_have_length_one_unless_that_is_switched_off(model, tiny):
    vectors, raw = model.embed(TEXTS), model.embed(TEXTS, normalize=False)
    assert model.methods == ("embed",) and np.linalg.norm(raw, axis=1).min() > 1.5
    np.testing.assert_allclose(vectors, raw / np.linalg.norm(raw, axis=1, keepdims=True), atol=1e-6)
    np.testing.assert_array_equal(model.predict(TEXTS), vectors)
    assert model.predict(*TEXTS[:2]) == pytest.approx(vectors[0] @ vectors[1], abs=1e-6)
    plain = wwm_tf.load(tiny.model)
    assert (
        np.linalg.norm(plain.embed("我们", normalize=True)) == pytest.approx(1) != np.linalg.norm(plain.embed("我们"))
    )


def test_the_bundle_gives_the_same_vectors_in_sentence_transformers_and_back(trained, model, cli):
    import sentence_transformers

    model.save("bundle", "pytorch")
    assert json.loads(Path("bundle/config.json").read_text())["architectures"] == ["BertModel"]
    theirs = sentence_transformers.SentenceTransformer("bundle", device="cpu", local_files_only=True)
    np.testing.assert_allclose(theirs.encode(TEXTS), model.embed(TEXTS), atol=1e-5)
    theirs.save("theirs", create_model_card=False)
    back, dev = wwm_tf.load("theirs"), trained[0].parent / "dev.txt"
    np.testing.assert_allclose(back.embed(TEXTS), model.embed(TEXTS), atol=1e-5)
    assert back.evaluate(dev)["pearson"] == pytest.approx(read_results(trained[0])["eval_pearson"], abs=1e-5)


def test_a_model_that_was_never_tuned_can_be_scored(cli, tiny):
    rows = [("我们吃葡萄", "我们吃蛋糕", "2"), ("我们唱歌", "雨伞", "0"), ("去唱歌", "我们去唱歌", "5")]
    cli("run_embedding", init_checkpoint=tiny.model, eval_file=write("dev.tsv", rows), output_dir="out")
    texts, second_texts, scores = zip(*rows, strict=True)
    expected = np.corrcoef(wwm_tf.load(tiny.model).similarity(texts, second_texts), list(map(int, scores)))[0, 1]
    assert read_results("out")["eval_pearson"] == pytest.approx(expected, abs=1e-4)


def test_the_exports_give_the_same_vectors(trained, model, cli):
    cli("export", trained[0], "served")
    served = tf.saved_model.load("served/saved_model").signatures["serving_default"](**model.inputs(TEXTS))
    np.testing.assert_allclose(served["embedding"], model.embed(TEXTS), atol=1e-5)
    quantized = wwm_tf.load("served/quantized")
    assert (quantized.embed(TEXTS) * model.embed(TEXTS)).sum(axis=1).min() > 0.999
    assert quantized.evaluate(trained[0].parent / "dev.txt")["spearman"] > 0.8


def test_an_interrupted_run_resumes_exactly(trained, cli):
    folder, line = trained
    shutil.copytree(folder.parent / "interrupted", "out")
    with without_plots():
        assert "Resuming from out/model.ckpt-6" in cli(*line, output_dir="out")
    assert_same_tensors(read_checkpoint("out/model.ckpt-30"), read_checkpoint(folder / "model.ckpt-30"))
    with pytest.raises(wwm_tf.UserError, match="--pooling=auto, not cls"):
        dispatch([*line, "--output_dir=out", "--pooling=cls"])


def test_negatives_come_from_the_whole_batch_however_it_is_split(cli, monkeypatch):
    rows = [
        {"query": a, "positive": b} | ({"negative": b[::-1]} if n % 2 else {})
        for n, (a, b, _) in enumerate(pairs(6, 0))
    ]
    flags = examples.write_model("new", hidden_dropout_prob=0, attention_probs_dropout_prob=0, initializer_range=0.3)
    flags |= {"train_file": write_lines("train.jsonl", map(json.dumps, rows)), "train_batch_size": 8}
    flags |= {"num_train_epochs": 4, "optimizer": "lamb", "learning_rate": 0.001, "max_seq_length": 12}
    with without_plots():
        assert "in-batch negatives" in cli("run_embedding", **flags, output_dir="whole")
        monkeypatch.setattr(connection, "_strategy", lambda *_: (two_replicas(), None))
        assert "2 CPU replicas" in cli(
            "run_embedding", **flags, output_dir="split", gradient_accumulation_steps=2, use_xla=True
        )
    assert_same_tensors(read_checkpoint("split/model.ckpt-3"), read_checkpoint("whole/model.ckpt-3"), 1e-5)


def test_bare_texts_train_a_variant_with_simcse(cli):
    texts = shutil.copy(ROOT / "tests/released/0.3.0/texts.txt", ".")
    flags = {"train_file": texts, "predict_file": texts, "train_batch_size": 4, "pooling": "max"}
    with without_plots():
        assert "SimCSE" in cli(
            "run_embedding", **flags, init_checkpoint=ROOT / "tests/released/0.3.0/markbert", output_dir="out"
        )
    lines = read_json_lines("out/predictions.jsonl")
    vectors = wwm_tf.load("out").embed([line["text"] for line in lines])
    np.testing.assert_allclose([line["embedding"] for line in lines], vectors, atol=1e-5)

"""Multi-label and regression models: their losses, training, serving, and their class in transformers."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from examples import CONFIG, FILLER, VOCABULARY, write_model
from helpers import read_json_lines, read_results, write_lines
from replicas import without_plots
from transformers_folders import plain_tokenizer, save_model

import wwm_tf
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.tasks.classification.head import MultiLabelConfig, RegressorConfig
from wwm_tf.tasks.classification.task import TASK

WORDS = {"吃": "饮食", "住": "住宿", "去": "出行"}
TEXTS = ["的吃了住", "了的", "去了的"]


def topics(count, seed):
    generator = random.Random(seed)
    for _ in range(count):
        words = generator.sample(sorted(WORDS), generator.randrange(3))
        text = "".join(generator.sample([*words, *generator.choices(FILLER, k=2)], len(words) + 2))
        yield {"text": text, "label": [WORDS[word] for word in words]}


def prices(count, seed):
    """The scores are far too large for a head to reach, unless they are standardised."""
    return [row | {"label": 50_000 + 1000 * len(row["label"])} for row in topics(count, seed)]


@pytest.fixture(scope="module", params=["multi_label", "regression"])
def trained(request, tmp_path_factory):
    """Returns the key of its result, its flags, and its folder, which tests only read."""
    folder, is_regression = tmp_path_factory.mktemp(request.param), request.param == "regression"
    flags = write_model(folder / "new", hidden_dropout_prob=0.02) | {"train_batch_size": 32, "num_train_epochs": 20}
    flags |= {"learning_rate": 0.002, "problem_type": "regression" if is_regression else None}
    rows = prices if is_regression else topics
    flags["train_file"] = write_lines(folder / "train.jsonl", map(json.dumps, rows(256, 0)))
    write_lines(folder / "dev.jsonl", map(json.dumps, rows(30, 1)))
    with without_plots():
        wwm_tf.finetune("classification", output_dir=folder / "model", **flags)
    return ("score" if is_regression else "labels"), flags, folder / "model"


def values_of(results):
    return np.array([[*getattr(item, "probabilities", {}).values()] or [item.score] for item in results])


@pytest.mark.parametrize(
    ("head", "labels"),
    [
        (MultiLabelConfig(tuple("abc")), [("a", "c"), (), ("b",)]),
        (RegressorConfig(), [0.0, 2.5, -1.0]),
        (RegressorConfig(mean=100.0, deviation=20.0), [90.0, 150.0, 0.0]),
    ],
)
def test_the_loss_follows_its_formula(head, labels):
    description = Description("", BertConfig(**CONFIG), VOCABULARY, Settings(max_seq_length=16, head=head))
    weights.randomize(model := TASK.resolve(TASK.model_class)(description), 0, 0.3)
    rows, _ = TASK.processor(description, None).encode([*map(LabelledText, TEXTS, [None] * 3, labels)])
    outputs = model.forward(tf.nest.map_structure(tf.constant, rows.batch(np.arange(4))), None)
    if isinstance(head, RegressorConfig):
        expected = ((outputs["score"].numpy()[:3, 0] - labels) / head.deviation) ** 2
    else:
        p, y = outputs["probabilities"].numpy()[:3], np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])
        expected = -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean(axis=1)
    np.testing.assert_allclose(outputs["loss"], [*expected, 0], rtol=1e-5)  # The last example only fills the batch.


@pytest.mark.slow
def test_it_learns_and_every_way_to_use_it_agrees(cli, trained):
    key, _, folder = trained
    dev, model = folder.parent / "dev.jsonl", wwm_tf.load(folder)
    expected = (
        pytest.approx([52_000, 50_000, 51_000], abs=250) if key == "score" else [{"饮食", "住宿"}, set(), {"出行"}]
    )
    assert [item.score if key == "score" else set(item.labels) for item in model.classify(TEXTS)] == expected
    cli("run_classifier", init_checkpoint=folder, eval_file=dev, predict_file=dev, output_dir="out")
    metrics = model.evaluate(dev)
    assert metrics["pearson" if key == "score" else "micro_f1"] > 0.98
    assert all(read_results("out")[f"eval_{name}"] == pytest.approx(metrics[name], rel=1e-3) for name in [*metrics][:3])
    assert Path("out/eval_report.txt").read_text("utf-8") in cli("score", dev, "out/predictions.jsonl")
    cli("predict", folder, dev, output_file="streamed.jsonl")
    for streamed, written in zip(*map(read_json_lines, ["streamed.jsonl", "out/predictions.jsonl"]), strict=True):
        assert streamed[key] == pytest.approx(written[key])


@pytest.mark.slow
def test_the_exports_and_the_bundle_give_the_same_results(cli, trained):
    key, _, folder = trained
    model, unit = wwm_tf.load(folder), 1000 if key == "score" else 1
    ours = values_of(model.predict(TEXTS))
    cli("export", folder, "served")
    (served,) = tf.saved_model.load("served/saved_model").signatures["classify"](**model.inputs(TEXTS)).values()
    np.testing.assert_allclose(served, ours, atol=2e-5 * unit)
    np.testing.assert_allclose(values_of(wwm_tf.load("served/quantized").predict(TEXTS)), ours, atol=0.05 * unit)

    assert "label probabilities or scores" in cli("convert_to_pytorch", folder, "bundle")
    found = transformers.pipeline("text-classification", model="bundle")(TEXTS, top_k=None)
    theirs = [[item["score"] for item in sorted(row, key=lambda item: item["label"])] for row in found]
    np.testing.assert_allclose(theirs, ours, atol=2e-5 * unit)
    np.testing.assert_allclose(values_of(wwm_tf.load("bundle").predict(TEXTS)), ours, atol=2e-5 * unit)


@pytest.mark.slow
def test_a_run_can_be_resumed_and_keeps_a_threshold_that_was_tuned_on_dev_data(cli, trained):
    key, flags, folder = trained
    tuning = {"output_dir": shutil.copytree(folder, "copy"), "eval_file": folder.parent / "dev.jsonl"}
    if key == "score":
        assert "the model has a score for each" in cli.fails("run_classifier", label_threshold=0, **tuning)
    else:
        cli("run_classifier", label_threshold=0, **tuning)
    assert "Resuming from" in cli("run_classifier", output_dir="copy", predict_file=tuning["eval_file"], **flags)
    if key == "labels":
        assert {len(line["labels"]) for line in read_json_lines("copy/predictions.jsonl")} == {3}
        labels = wwm_tf.load("copy").classify("去了的").labels
        assert (labels[0], len(labels)) == ("出行", 3)


@pytest.mark.parametrize("settings", [{"num_labels": 1}, {"problem_type": "multi_label_classification"}], ids=str)
def test_a_model_from_transformers_gives_its_own_outputs(tmp_path, settings):
    (tokenizer := plain_tokenizer()).save_pretrained(tmp_path)
    theirs = save_model(tmp_path, "BertForSequenceClassification", len(tokenizer), **settings)
    logits = theirs(**tokenizer("杭州", "核酸 ab", return_tensors="pt")).logits.detach()
    ours = values_of([wwm_tf.load(tmp_path).predict("杭州", "核酸 ab")])
    np.testing.assert_allclose(ours, logits if "num_labels" in settings else logits.sigmoid(), atol=1e-5)


@pytest.mark.slow
def test_a_published_reranker_agrees_with_transformers():
    try:
        model = wwm_tf.load(name := "cross-encoder/ms-marco-MiniLM-L6-v2")
    except wwm_tf.UserError as error:
        pytest.skip(str(error))
    query, passages = "How long is the Yangtze?", ["The Yangtze is 6,300 km long.", "Tea grows near Hangzhou."]
    batch = transformers.AutoTokenizer.from_pretrained(name)([query] * 2, passages, padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = transformers.AutoModelForSequenceClassification.from_pretrained(name)(**batch).logits
    np.testing.assert_allclose(values_of(model.predict(query, passages)), theirs, atol=1e-4)
    assert theirs[0] > 0 > theirs[1]


@pytest.mark.parametrize(
    ("head", "labels", "expected"),
    [
        (RegressorConfig(), [1.0, 5.0, 3.0], [3.0]),
        (RegressorConfig(mean=100.0, deviation=20.0), [90.0, 150.0, 120.0], [120.0]),
        (MultiLabelConfig(tuple("abc")), [("a", "c"), ("a",), ("a",)], [3.5 / 4, 0.5 / 4, 1.5 / 4]),
    ],
)
def test_a_new_head_starts_at_the_mean_of_its_targets(head, labels, expected):
    description = Description("", BertConfig(**CONFIG), VOCABULARY, Settings(max_seq_length=16, head=head))
    rows, _ = TASK.processor(description, None).encode([*map(LabelledText, TEXTS, [None] * 3, labels)])
    (model := TASK.resolve(TASK.model_class)(description)).fit_bias(rows)
    (outputs,) = model.predictions(tf.nest.map_structure(tf.constant, rows.batch())).values()
    np.testing.assert_allclose(outputs, [expected] * 3, rtol=1e-5)

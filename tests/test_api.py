"""The functions of wwm_tf, called as a user's program calls them."""

import gc
import inspect
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import examples
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import assert_same_tensors, demo_corpus, read_checkpoint, read_json_lines, read_results, write_lines

import wwm_tf
from wwm_tf import api, catalog
from wwm_tf.checkpoints import locations
from wwm_tf.options import fields_of
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.serving.options import LoadOptions

ROWS = [{"text": text, "label": label} for text, label in examples.reviews(32)]
QUICKLY = {"num_train_epochs": 1, "train_batch_size": 8}


def tensors_in(folder):
    return read_checkpoint(locations.find_weights(str(folder)).path)


def run_script(code, **keywords):
    Path("script.py").write_text(code, "utf-8")
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def new_model(tmp_path_factory):
    return examples.write_model(tmp_path_factory.mktemp("new") / "model")


@pytest.fixture(scope="module")
def classifier(new_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    keywords = {"num_train_epochs": 25, "train_batch_size": 8, "learning_rate": 0.005}
    wwm_tf.finetune("classification", train=ROWS, output_dir=folder, **new_model, **keywords)
    return folder


@pytest.mark.slow
def test_pretraining_gives_the_commands_records_and_weights(cli, tiny):
    counts = wwm_tf.create_pretraining_data(
        input_file=[tiny.corpus],
        vocab_file=tiny.vocab,
        output_file=Path("train.tfrecord"),
        eval_output_file="eval.tfrecord",
        eval_fraction=0.1,
        max_seq_length=24,
        dupe_factor=2,
    )
    assert Path("train.tfrecord").read_bytes() == tiny.records.read_bytes()
    assert counts["records"] == json.loads(Path("train_tfrecord.info.json").read_text())["records"]
    keywords = {"num_train_steps": 4, "train_batch_size": 8, "learning_rate": 0.05, "bert_config_file": tiny.config}
    model = wwm_tf.pretrain(input_file="train.tfrecord", output_dir="model", **keywords)
    assert_same_tensors(tensors_in("model"), tensors_in(tiny.model))
    assert model.fill_mask("图书[MASK]") == wwm_tf.load(tiny.model).fill_mask("图书[MASK]")


@pytest.mark.parametrize(
    ("task", "command", "metric", "reported"),
    [
        ("classification", "run_classifier", "accuracy", "eval_accuracy"),
        ("question_answering", "run_squad", "f1", "f1"),
        ("tagging", "run_ner", "f1", "eval_f1"),
    ],
)
@pytest.mark.slow
def test_fine_tuning_gives_the_commands_weights_and_scores(cli, new_model, task, command, metric, reported):
    files = examples.write_task_files(Path.cwd())[command]
    keywords = new_model | files | {"num_train_epochs": 1}
    cli(command, output_dir="by_command", **keywords)
    train, dev = keywords.pop("train_file"), keywords.pop("eval_file")
    keywords.pop("predict_file", None)
    model = wwm_tf.finetune(task, train=train, dev=dev, output_dir="by_function", **keywords)
    assert_same_tensors(tensors_in("by_function"), tensors_in("by_command"))
    assert model.evaluate(dev)[metric] == pytest.approx(read_results("by_command")[reported])


@pytest.mark.slow
def test_rows_and_a_loaded_model_stand_for_their_files(cli, tiny):
    rows = [{"text": line[:9], "label": "甲乙"[index % 2]} for index, line in enumerate(demo_corpus().split()[:16])]
    write_lines("rows.jsonl", [json.dumps(row) for row in rows])
    cli("run_classifier", train_file="rows.jsonl", init_checkpoint=tiny.model, output_dir="by_command", **QUICKLY)
    base = wwm_tf.load(tiny.model)
    model = wwm_tf.finetune("classification", base, train=iter(rows), test=rows, output_dir="out", **QUICKLY)
    assert_same_tensors(tensors_in("out"), tensors_in("by_command"))
    labels = [result.label for result in model.classify([row["text"] for row in rows])]
    assert labels == [line["label"] for line in read_json_lines("out/predictions.jsonl")]
    right = np.mean([label == row["label"] for label, row in zip(labels, rows, strict=True)])
    assert model.evaluate(rows)["accuracy"] == pytest.approx(right)
    assert model.evaluate(rows)["examples_also_in_training"] == 16


@pytest.mark.slow
def test_evaluate_takes_the_flags_for_reading(classifier):
    model = wwm_tf.load(classifier)
    renamed = [{"a": row["label"], "b": row["text"], "c": "x"} for row in ROWS]
    assert model.evaluate(renamed, text_column="b", label_column="a")["accuracy"] == 1
    with pytest.raises(TypeError, match="Unknown keyword learning_rate"):
        model.evaluate(ROWS, learning_rate=1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"learning_rat": 0.1}, "Unknown keyword learning_rat. Did you mean learning_rate?"),
        ({"doc_stride": 3}, "Unknown keyword doc_stride"),
        ({"output_dir": None}, "output_dir is required"),
        ({"train": None}, "train is required"),
        ({"train_file": "a"}, "either train or train_file"),
        ({"train": ["a text"]}, "train: row 1: expected a dictionary"),
        ({"train_batch_size": "8"}, "train_batch_size must be a whole number"),
        ({"num_train_epochs": 0}, "num_train_epochs must be at least"),
        ({"do_lower_case": "no"}, "do_lower_case must be True or False"),
        ({"optimizer": "sgd"}, "optimizer must be one of"),
        ({"tpu_name": "a"}, "--tpu_name needs --use_tpu"),
    ],
)
def test_a_wrong_keyword_is_refused_before_any_work(cli, keywords, message):
    with pytest.raises(wwm_tf.UserError, match=message):
        wwm_tf.finetune("classification", "model", **{"train": ROWS, "output_dir": "out"} | keywords)
    assert not os.listdir()


def test_the_signatures_list_every_flag():
    kinds = {
        api.load: [LoadOptions],
        api.create_pretraining_data: [CreationOptions],
        api.pretrain: [PretrainingOptions],
    }
    kinds[api.finetune] = [task.options for task in catalog.tasks().values()]
    for function, options in kinds.items():
        flags = {name for kind in options for name in fields_of(catalog.with_variants(kind))}
        assert inspect.signature(function).parameters.keys() - {"task", "model", "train", "dev", "test"} == flags


@pytest.mark.slow
def test_a_plain_script_keeps_its_logging_signals_and_environment(cli, tiny):
    """It has no guard for __main__, and its corpus is large enough for worker processes."""
    write_lines("corpus.txt", [demo_corpus()] * 60)
    own_settings = ("TF_", "TF2_", "TPU_", "GCS_")
    result = run_script(
        f"""
import logging, os, signal, wwm_tf

def state():
    loggers = [(item.level, item.handlers[:], item.propagate) for item in map(logging.getLogger, ("", "wwm_tf"))]
    return dict(os.environ), loggers, [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

print("started")
before = state()
wwm_tf.load("{tiny.model}").embed("好")
wwm_tf.create_pretraining_data(
    input_file="corpus.txt", vocab_file="{tiny.model}", output_file="r", max_seq_length=24, num_workers=2,
    remove_duplicates=False,
)
model = wwm_tf.pretrain(input_file="r", init_checkpoint="{tiny.model}", output_dir="model", num_train_steps=1)
model.save("saved", format="saved_model")
assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
from tensorflow.python.util import _pywrap_util_port
assert _pywrap_util_port.IsMklEnabled()
""",
        env={name: value for name, value in os.environ.items() if not name.startswith(own_settings)},
    )
    assert result.stdout.count("started") == 1 and "step 1/1" in result.stdout and not result.stderr


def test_a_program_that_configures_logging_gets_the_records(cli, tiny, caplog, capfd, monkeypatch):
    logger = logging.getLogger("wwm_tf")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    handler = signal.getsignal(signal.SIGINT)
    with caplog.at_level(logging.INFO, "wwm_tf"):
        wwm_tf.create_pretraining_data(input_file=tiny.corpus, vocab_file=tiny.vocab, output_file="r")
    assert "records" in caplog.text and not capfd.readouterr().out and signal.getsignal(signal.SIGINT) == handler


@pytest.mark.slow
def test_inputs_takes_pairs(classifier):
    model = wwm_tf.load(classifier, max_seq_length=8)
    batch = model.inputs(["很好", "好"], ["好", "很好吃"])
    assert batch["segment_ids"].tolist() == [[0, 0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 1, 1, 1]]
    assert_same_tensors(model.inputs([("很好", "好"), ("好", "很好吃")]), batch)
    with pytest.raises(wwm_tf.UserError, match="truncate=True"):
        model.inputs("很好吃", "很好吃")
    assert model.inputs("很好吃", "很好吃", truncate=True)["input_ids"].shape == (1, 8)


def test_the_encoder_has_dropout_only_in_training(tiny):
    model = wwm_tf.load(tiny.model)
    batch = model.inputs(["图书馆", "开门"])
    states = model.encoder(batch)[-1]
    np.testing.assert_allclose(states[:, 0], model.embed(["图书馆", "开门"], "cls"), atol=1e-5)
    np.testing.assert_array_equal(model.encoder(batch, training=False)[-1], states)
    first, second = (model.encoder(batch, training=True)[-1] for _ in range(2))
    assert not np.allclose(first, states) and not np.allclose(first, second)


@pytest.mark.slow
def test_a_keras_model_on_the_encoder_trains_saves_and_loads(cli, tiny):
    model, texts = wwm_tf.load(tiny.model), ["图书馆开门", "我们吃葡萄", "开门", "雨伞"]
    batch, before = model.inputs(texts), model.embed(texts)
    features = {name: tf_keras.Input([None], name=name, dtype="int32") for name in batch}
    own = tf_keras.Model(features, tf_keras.layers.Dense(1)(model.encoder(features)[-1][:, 0]))
    own.compile(tf_keras.optimizers.Adam(0.01), "mse")
    own.fit(batch, np.arange(4.0), epochs=2, verbose=0)
    tuned = model.embed(texts)
    assert not np.allclose(tuned, before, atol=1e-3)
    for name in ("own.keras", "own.h5", "own"):
        own.save(name)
        np.testing.assert_allclose(tf_keras.models.load_model(name)(batch), own(batch), atol=1e-5)
    assert os.fspath(model) == os.fspath(model)
    run_script("import tf_keras, wwm_tf\nassert tf_keras.models.load_model('own.keras').get_layer(index=-3).config")
    for format in ("tensorflow", "pytorch"):
        model.save(format, format)
        np.testing.assert_allclose(wwm_tf.load(format).embed(texts), tuned, atol=1e-5)
    rows = [{"text": text, "label": index % 2} for index, text in enumerate(texts)]
    head_only = wwm_tf.finetune("classification", model, train=rows, output_dir="out", train_top_layers=0, **QUICKLY)
    np.testing.assert_allclose(head_only.embed(texts), tuned, atol=1e-5)


@pytest.mark.slow
def test_a_quantised_model_imports_no_tensorflow(cli, classifier, new_model):
    sentences = write_lines("sentences", examples.column_lines(examples.sentences(16)))
    tagger = wwm_tf.finetune("tagging", train=sentences, output_dir="tagger", do_train=None, **new_model, **QUICKLY)
    assert_same_tensors(tagger.inputs("小林play", truncate=True), tagger.inputs("小林play"))
    tagger.save("small_tagger", "quantized")
    wwm_tf.load(classifier).save("small", "quantized")
    write_lines("texts", [row["text"] for row in ROWS])
    result = run_script(f"""
import sys, wwm_tf
from wwm_tf.cli import main

assert wwm_tf.load("small").evaluate({ROWS})["accuracy"] == 1
assert wwm_tf.load("small").embed("好").shape == ({examples.CONFIG["hidden_size"]},)
assert len(wwm_tf.load("small_tagger").tag(["小林住在杭州", ""])) == 2
assert main.run(["predict", "small", "texts", "--output_file=results"]) == 0
assert not {{"tensorflow", "tf_keras", "keras"}} & sys.modules.keys()
""")
    assert [line["label"] for line in read_json_lines("results")] == [row["label"] for row in ROWS]
    assert not result.stderr


@pytest.mark.slow
def test_a_model_stands_for_its_files_until_it_is_changed(cli, classifier):
    model, source = wwm_tf.load(classifier), locations.find_weights(str(classifier)).path
    bias = model.encoder.weights[-1]
    assert os.fspath(model) == source
    bias.assign_add(np.ones(bias.shape, np.float32))
    assert os.fspath(model) != source
    shorter = wwm_tf.load(classifier, max_seq_length=5)
    shorter.save("saved")
    text = ROWS[0]["text"] + ROWS[1]["text"]
    assert wwm_tf.load("saved").classify(text) == wwm_tf.load(shorter).classify(text) == shorter.classify(text)
    assert shorter.classify(text) != wwm_tf.load(classifier).classify(text)


@pytest.mark.slow
def test_a_zip_is_unpacked_once_and_knows_its_training_data(cli, classifier):
    path = shutil.make_archive("model", "zip", classifier)
    assert locations.find_weights(path) == locations.find_weights(path)
    assert wwm_tf.load(path).evaluate(ROWS)["examples_also_in_training"] == len(ROWS)


@pytest.mark.slow
def test_training_again_and_again_leaves_no_graph_in_memory(cli, new_model):
    """A graph that stayed would keep its weights and their optimizer state."""

    def graphs_after(folder):
        wwm_tf.finetune("classification", train=ROWS, dev=ROWS, output_dir=folder, **new_model, **QUICKLY)
        gc.collect()
        return sum(isinstance(item, tf.Graph) for item in gc.get_objects())

    assert graphs_after("first") >= graphs_after("second")

"""wwm_tf.load, wwm-tf predict and wwm-tf export, on one tiny model of each kind."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import examples
import numpy as np
import pytest
import tensorflow as tf
from conftest import command_line
from helpers import extracted_states, read_json_lines, write_json, write_lines

import wwm_tf
from wwm_tf.cli import main
from wwm_tf.cli.dispatch import dispatch

TEXTS = ["小林住杭州。", "好吃", "", "的了在是 ktv 难吃，阿明去青山镇"]
MASKED = ["今晚[MASK]雨[mask]。", "[MASK]"]
PASSAGE = "的了苏州在"
SERVE = """
import json, sys, tensorflow as tf
batch = {name: tf.constant(rows) for name, rows in json.load(sys.stdin).items()}
outputs = tf.saved_model.load(sys.argv[1]).signatures["serving_default"](**batch)
assert "wwm_tf" not in sys.modules
print(json.dumps(outputs["probabilities"].numpy().tolist()))
"""


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    for runner, flags in examples.write_task_files(folder).items():
        flags |= examples.write_model(folder / "new") | {"predict_file": flags.pop("eval_file"), "num_train_epochs": 12}
        flags |= {"crf_lr_multiplier": 10} if runner == "run_ner" else {}
        dispatch(command_line([runner], flags | {"output_dir": folder / runner}))
    methods = {"classify": "run_classifier", "answer": "run_squad", "tag": "run_ner"}
    return {"fill_mask": tiny.model} | {method: folder / runner for method, runner in methods.items()}


@pytest.mark.slow
def test_each_method_gives_what_its_runner_wrote(models):
    written = read_json_lines(models["classify"] / "predictions.jsonl")
    results = wwm_tf.load(models["classify"]).classify(row["text"] for row in written)
    assert [result.label for result in results] == [row["label"] for row in written]
    assert [result.probability for result in results] == pytest.approx(
        [row["probability"] for row in written], abs=2e-6
    )

    written, tagger = read_json_lines(models["tag"] / "predictions.jsonl"), wwm_tf.load(models["tag"])
    found = tagger.tag([row["text"] for row in written])
    assert [list(map(dataclasses.asdict, entities)) for entities in found] == [row["entities"] for row in written]
    assert any(found) and tagger.tag(written[0]["text"]) == found[0]
    assert tagger.tag([]) == [] and tagger.tag(["", " "]) == [[], []]

    passages = [article["paragraphs"][0]["context"] for article in examples.questions(10, 1)["data"]]
    answers = wwm_tf.load(models["answer"]).answer("哪里？", passages)
    assert [item.text for item in answers] == [
        *json.loads((models["answer"] / "predictions.json").read_text()).values()
    ]
    assert all(passage[item.start : item.end] == item.text for passage, item in zip(passages, answers, strict=True))


@pytest.mark.slow
def test_embed_pools_the_extracted_states_and_reads_a_long_text_whole(cli, tiny):
    model, states = wwm_tf.load(tiny.model), extracted_states(cli, write_lines("in", TEXTS), init_checkpoint=tiny.model)
    np.testing.assert_allclose(model.embed(TEXTS), [rows.mean(axis=0) for rows in states], atol=1e-5)
    np.testing.assert_allclose(model.embed(TEXTS[0], "cls"), states[0][0], atol=1e-5)
    np.testing.assert_allclose(model.encoder(model.inputs(TEXTS))[-1][1, :4], states[1], atol=1e-5)
    assert model.embed([]).shape == (0, 16)
    first, second = model.embed(["雨" * 30, "伞"])
    np.testing.assert_allclose(model.embed("雨" * 30 + "伞"), (32 * first + 3 * second) / 35, atol=1e-5)
    many = model.embed(TEXTS * 1100)  # By now it is traced, and works in several groups.
    np.testing.assert_allclose(many, np.tile(model.embed(TEXTS), [1100, 1]), atol=1e-5)


@pytest.mark.slow
def test_what_a_model_cannot_do_is_said(models):
    base, classifier = wwm_tf.load(models["fill_mask"]), wwm_tf.load(models["classify"])
    assert (base.methods, classifier.methods) == (("fill_mask", "embed"), ("classify", "embed"))
    for call, message in [
        (lambda: base.tag("好"), "no head for tag. Fine-tune it with wwm_tf.finetune or run_ner.py"),
        (lambda: classifier.fill_mask("[MASK]"), "no masked-LM head"),
        (lambda: classifier.classify("好", "吃"), "trained on single texts"),
        (lambda: classifier.classify(["好", float("nan")]), "Text 1 is of type float"),
        (lambda: base.fill_mask("好"), r"has no \[MASK\]"),
        (lambda: base.fill_mask("好" * 40 + "[MASK]"), "beyond the model's 32 positions"),
        (lambda: base.embed({"text": "好"}), "not a dict"),
        (lambda: base.embed("好", "max"), "pooling must be"),
        (lambda: wwm_tf.load(models["answer"]).answer(["谁", "谁"], ["我"]), "2 texts cannot be paired with 1"),
        (lambda: wwm_tf.load("./nowhere"), "no such file"),
    ]:
        with pytest.raises(wwm_tf.UserError, match=message):
            call()


@pytest.mark.slow
def test_predict_streams_every_kind_of_model(cli, models):
    def predicted(method, lines, **flags):
        cli("predict", models[method], write_lines("in", lines), output_file="out", **flags)
        return read_json_lines("out")

    rows, expected = predicted("classify", TEXTS), wwm_tf.load(models["classify"]).classify([*TEXTS[:2], TEXTS[3]])
    assert [(row["line"], row["label"]) for row in rows] == list(
        zip([1, 2, 4], [r.label for r in expected], strict=True)
    )
    assert predicted("tag", [" 的杭州"])[0]["entities"] == [{"start": 2, "end": 4, "type": "LOC", "text": "杭州"}]
    (row,) = predicted("answer", [json.dumps({"id": 7, "question": "哪里？", "context": PASSAGE})])
    assert (row["id"], row["answer"], row["start"]) == (7, "苏州", 2)
    assert len(predicted("fill_mask", TEXTS[:1])[0]["embedding"]) == 16
    assert [len(row["masks"]) for row in predicted("fill_mask", MASKED, task="fill_mask")] == [2, 1]

    before = Path("out").read_text()
    bad = write_lines("bad", ['{"text": "好"}', '{"txt": ""}'])
    assert 'bad:2: has no "text"' in cli.fails("predict", models["tag"], bad, output_file="out")
    assert Path("out").read_text() == before
    assert "bad:1: '好' has no [MASK]" in cli.fails("predict", models["fill_mask"], "bad", task="fill_mask")
    assert "--input_file" in cli.fails("predict", models["tag"], "in", output_file="in")


@pytest.mark.slow
def test_predict_gives_null_for_an_empty_text_and_counts_them(cli, models):
    table = write_lines("in.csv", ["id,text", "a,好吃", "b,", "c,难吃"])
    assert "1 of its rows have no text" in cli("predict", models["classify"], table, output_file="out")
    good, bad = wwm_tf.load(models["classify"]).classify(["好吃", "难吃"])
    labels = {row["id"]: row["label"] for row in read_json_lines("out")}
    assert labels == {"a": good.label, "b": None, "c": bad.label}


def test_predict_refuses_a_file_that_is_mostly_unknown_to_the_vocabulary(cli, tiny):
    message = cli.fails("predict", tiny.model, write_lines("in", ["鑫焱垚淼"] * 6), output_file="out")
    assert "100% of its text is [UNK]" in message and "--input_encoding" in message
    assert not Path("out").exists()


def test_a_text_that_the_model_refuses_is_named_after_the_results_before_it(cli, tiny, capfd):
    lines = write_lines("in", [*MASKED, *MASKED, "雨" * 40 + "[MASK]", *MASKED])
    assert main.run(["predict", str(tiny.model), lines, "--task=fill_mask"]) == 1
    output, errors = capfd.readouterr()
    assert [json.loads(line)["line"] for line in output.splitlines()] == [1, 2, 3, 4]
    assert errors.startswith("error: in:5: ")


@pytest.mark.parametrize("command", ["predict", "extract_features"])
def test_an_output_follows_a_link_and_never_replaces_a_pipe(cli, tiny, command):
    flags = {"model" if command == "predict" else "init_checkpoint": tiny.model, "input_file": write_lines("in", "好")}
    os.symlink(write_lines("target", ["old"]), "link")
    cli(command, output_file="link", **flags)
    assert Path("link").is_symlink() and len(read_json_lines("target")) == 1
    os.mkfifo("pipe")
    assert "a pipe" in cli.fails(command, output_file="pipe", **flags) and Path("pipe").is_fifo()


@pytest.mark.slow
def test_tensorflow_alone_serves_the_saved_model_and_the_quantised_one_agrees(cli, models):
    cli("export", models["classify"], "out")
    model = wwm_tf.load(models["classify"])
    expected = [[*result.probabilities.values()] for result in model.classify(TEXTS)]
    batch = json.dumps({name: rows.tolist() for name, rows in model.inputs(TEXTS).items()})
    served = subprocess.run(
        [sys.executable, "-c", SERVE, "out/saved_model"], input=batch, capture_output=True, text=True
    )
    np.testing.assert_allclose(json.loads(served.stdout), expected, atol=1e-6)

    small = wwm_tf.load("out/quantized")
    np.testing.assert_allclose(
        [[*result.probabilities.values()] for result in small.classify(TEXTS)], expected, atol=0.02
    )
    assert 0 < np.abs(small.embed(TEXTS) - model.embed(TEXTS)).max() < 0.1
    np.testing.assert_allclose(small.embed(TEXTS[1]), small.embed(TEXTS)[1], atol=1e-5)
    assert "is in use" in cli.fails("export", models["classify"], "out")
    Path("out/quantized/model.tflite").write_bytes(b"cut")
    assert "damaged" in cli.fails("predict", "out", write_json("in", {"text": "好"}))


@pytest.mark.slow
def test_the_other_heads_are_exported_whole(cli, models):
    for method in ("tag", "answer", "fill_mask"):
        cli("export", models[method], method, format=None if method == "tag" else "quantized")
    entities = wwm_tf.load(models["tag"]).tag(TEXTS)
    assert any(entities) and wwm_tf.load("tag").tag(TEXTS) == entities
    assert wwm_tf.load("answer").answer("哪里？", PASSAGE).text == "苏州"
    exact, small = (wwm_tf.load(path).fill_mask(MASKED, 1) for path in (models["fill_mask"], "fill_mask"))
    assert small[0][1][0].probability == pytest.approx(exact[0][1][0].probability, rel=0.05)

    batch = wwm_tf.load("tag").inputs("的杭州")
    served = tf.saved_model.load("tag/saved_model")
    labels = json.loads(Path("tag/saved_model/wwm_tf.json").read_text())["head"]["labels"]
    assert [labels[tag] for tag in served.signatures["tag"](**batch)["tag_ids"][0]] == ["O", "B-LOC", "E-LOC"]


def test_a_wrongly_typed_argument_is_named(tiny):
    model = wwm_tf.load(tiny.model, max_seq_length=np.int64(16))
    for call, message in [
        (lambda: wwm_tf.load(None), "model must be a path"),
        (lambda: wwm_tf.load(b"model"), "model must be a path"),
        (lambda: wwm_tf.load(tiny.model, vocab_file=3), "vocab_file must be a path"),
        (lambda: wwm_tf.load(tiny.model, max_seq_length="16"), "max_seq_length must be a whole number"),
        (lambda: wwm_tf.load(tiny.model, precision=["float32"]), "precision must be one of"),
        (lambda: model.fill_mask("[MASK]", top_k="3"), "top_k must be a whole number"),
        (lambda: model.fill_mask("[MASK]", top_k=2.5), "top_k must be a whole number"),
        (lambda: model.embed("好", pooling=np.array([1, 2])), "pooling must be one of"),
        (lambda: model.embed(None), "of type NoneType"),
        (lambda: model.inputs(np.array(1.0)), "of type ndarray"),
        (lambda: model.tokenizer.tokenize(["好"]), "must be a str"),
    ]:
        with pytest.raises(wwm_tf.UserError, match=message):
            call()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_at_once_why_it_cannot_use_a_model(tiny):
    model = wwm_tf.load(tiny.model)
    if not (child := os.fork()):
        signal.alarm(20)  # A child that hangs is killed, and fails the test.
        refusals = 0
        for call in (lambda: model.embed("好"), lambda: wwm_tf.load(tiny.model)):
            try:
                call()
            except BaseException as error:
                refusals += isinstance(error, wwm_tf.UserError) and "was forked" in str(error)
        os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2

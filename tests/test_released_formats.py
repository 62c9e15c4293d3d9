"""What a release wrote must open in every later one. Never regenerate tests/released: add a folder to it."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from helpers import read_json_lines, read_results

import wwm_tf

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("runner", ["run_classifier", "run_squad", "run_ner", "lexicon"])
def test_fine_tuned_models_still_open(cli, runner):
    folder = RELEASED / "0.2.0" / runner
    cli(
        runner.replace("lexicon", "run_ner"),
        init_checkpoint=folder,
        eval_file=next(folder.glob("dev.*")),
        output_dir="out",
    )
    assert read_results("out") == pytest.approx(read_results(folder), abs=1e-5)


@pytest.mark.parametrize("recipe", ["markbert", "chinesebert", "exbert"])
@pytest.mark.slow
def test_the_variants_records_and_models_still_open(cli, recipe):
    folder = RELEASED / "0.2.0" / recipe
    cli("run_pretraining", "--do_eval", eval_file=folder / "records", init_checkpoint=folder, output_dir="out")
    assert read_results("out") == pytest.approx(read_results(folder), abs=1e-5)


def test_a_quantised_model_still_opens():
    small, exact = (wwm_tf.load(RELEASED / "0.2.0" / name).classify("好吃") for name in ("quantized", "run_classifier"))
    assert small.probabilities == pytest.approx(exact.probabilities, abs=0.01)


def test_packed_records_still_open(cli):
    flags = {"eval_file": RELEASED / "0.2.0/packed/records", "init_checkpoint": RELEASED / "0.1.0/model"}
    cli("run_pretraining", "--do_eval", output_dir="out", **flags)
    assert read_results("out") == pytest.approx(read_results(RELEASED / "0.2.0/packed"), abs=1e-5)


@pytest.mark.slow
def test_records_models_and_bundles_still_open(cli):
    shutil.copytree(RELEASED / "0.1.0", ".", dirs_exist_ok=True)
    expected = read_results("model")
    cli("run_pretraining", "--do_eval", eval_file="eval.tfrecord", init_checkpoint="bundle", output_dir="scores")
    assert read_results("scores") == pytest.approx(expected | {"global_step": 0}, abs=1e-5)
    assert "[CLS]" in cli("inspect", "train.tfrecord", vocab_file="model")

    flags = {"input_file": "train.tfrecord", "output_dir": "model", "train_batch_size": 2, "num_train_steps": 3}
    assert "Resuming from model/model.ckpt-2" in cli("run_pretraining", "--do_train", **flags)
    cli("convert_to_pytorch", "model", "bundle")


V3 = RELEASED / "0.3.0"


@pytest.mark.parametrize("name", ["pretraining", "markbert", "chinesebert", "exbert"])
def test_records_and_models_of_0_3_0_give_their_scores(cli, name):
    cli("run_pretraining", "--do_eval", eval_file=V3 / name / "records", init_checkpoint=V3 / name, output_dir="out")
    assert read_results("out") == pytest.approx(read_results(V3 / name) | {"global_step": 0}, abs=1e-5)


@pytest.mark.parametrize("name", ["run_classifier", "run_squad", "run_ner", "lexicon"])
def test_fine_tuned_models_of_0_3_0_give_their_scores(cli, name):
    dev = next((V3 / name).glob("dev.*"))
    cli(name.replace("lexicon", "run_ner"), init_checkpoint=V3 / name, eval_file=dev, output_dir="out")
    assert read_results("out") == pytest.approx(read_results(V3 / name), abs=1e-5)


@pytest.mark.parametrize("name", ["run_classifier", "run_classifier_bundle", "run_ner", "run_ner_bundle", "export"])
def test_models_bundles_and_exports_of_0_3_0_give_their_predictions(cli, name):
    cli("predict", V3 / name, V3 / "texts.txt", output_file="found.jsonl")
    expected = read_json_lines(V3 / f"{name.removesuffix('_bundle')}.jsonl")
    for found, wanted in zip(read_json_lines("found.jsonl"), expected, strict=True):
        assert found.pop("probabilities", {}) == pytest.approx(wanted.pop("probabilities", {}), abs=1e-5)
        assert found.pop("probability", 0) == pytest.approx(wanted.pop("probability", 0), abs=1e-5)
        assert found == wanted


@pytest.mark.slow
def test_the_pytorch_file_and_the_saved_model_of_0_3_0_open(cli):
    flags = {"eval_file": V3 / "pretraining/records", "init_checkpoint": V3 / "bundle/pytorch_model.bin"}
    cli("run_pretraining", "--do_eval", output_dir="out", **flags)
    assert read_results("out") == pytest.approx(read_results(V3 / "pretraining") | {"global_step": 0}, abs=1e-5)
    model, saved = wwm_tf.load(V3 / "run_ner"), tf.saved_model.load(V3 / "export/saved_model")
    tag_ids = saved.signatures["tag"](**model.inputs("就杭州"))["tag_ids"].numpy()
    assert [model.labels[tag] for tag in tag_ids[0]] == ["O", "B-LOC", "E-LOC"]


@pytest.mark.slow
def test_runs_of_0_3_0_resume(cli):
    for name in ("pretraining", "run_ner"):
        shutil.copytree(V3 / name, name)
    flags = {"input_file": "pretraining/records", "train_batch_size": 2, "learning_rate": 0.01, "num_train_steps": 3}
    assert "Resuming from" in cli("run_pretraining", "--do_train", output_dir="pretraining", **flags)
    flags = {"train_file": "run_ner/train.bmes", "eval_file": "run_ner/dev.bmes", "init_checkpoint": V3 / "pretraining"}
    flags |= {"train_batch_size": 8, "learning_rate": 0.02, "num_train_epochs": 21}
    assert "Resuming from" in cli("run_ner", output_dir="run_ner", **flags)
    assert read_results("run_ner")["eval_f1"] >= read_results(V3 / "run_ner")["eval_f1"]

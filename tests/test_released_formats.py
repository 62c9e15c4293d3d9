"""What a release wrote must open in every later one. Never regenerate tests/released: add a folder to it."""

import shutil
from pathlib import Path

import pytest
from helpers import read_results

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


def test_records_models_and_bundles_still_open(cli):
    shutil.copytree(RELEASED / "0.1.0", ".", dirs_exist_ok=True)
    expected = read_results("model")
    cli("run_pretraining", "--do_eval", eval_file="eval.tfrecord", init_checkpoint="bundle", output_dir="scores")
    assert read_results("scores") == pytest.approx(expected | {"global_step": 0}, abs=1e-5)
    assert "[CLS]" in cli("inspect", "train.tfrecord", vocab_file="model")

    flags = {"input_file": "train.tfrecord", "output_dir": "model", "train_batch_size": 2, "num_train_steps": 3}
    assert "Resuming from model/model.ckpt-2" in cli("run_pretraining", "--do_train", **flags)
    cli("convert_to_pytorch", "model", "bundle")

"""What a release wrote must open in every later one. Never regenerate tests/released: add a folder to it."""

import shutil
from pathlib import Path

import pytest
from helpers import read_results

RELEASES = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_records_models_and_bundles_still_open(cli, release):
    shutil.copytree(release, ".", dirs_exist_ok=True)
    expected = read_results("model")
    cli("run_pretraining", "--do_eval", eval_file="eval.tfrecord", init_checkpoint="bundle", output_dir="scores")
    assert read_results("scores") == pytest.approx(expected | {"global_step": 0}, abs=1e-5)
    assert "[CLS]" in cli("inspect", "train.tfrecord", vocab_file="model")

    flags = {"input_file": "train.tfrecord", "output_dir": "model", "train_batch_size": 2, "num_train_steps": 3}
    assert "Resuming from model/model.ckpt-2" in cli("run_pretraining", "--do_train", **flags)
    cli("convert_to_pytorch", "model", "bundle")

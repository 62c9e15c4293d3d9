"""The commands against what Google's own code computed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_tensors, read_checkpoint, read_results

from wwm_tf.checkpoints import loading, locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.modeling.encoder import BertEncoder

SIX_STEPS = {"train_batch_size": 8, "learning_rate": 1e-2, "num_train_steps": 6, "num_warmup_steps": 2}


@pytest.fixture(scope="module")
def google(reference):
    return reference / "golden/google"


@pytest.fixture
def flags(google):
    return {"input_file": google / "records.tfrecord", "init_checkpoint": google / "pretrained", "output_dir": "out"}


@pytest.mark.parametrize("batch_size", [8, 3])
def test_evaluation(cli, google, flags, batch_size):
    output = cli("run_pretraining", "--do_eval", eval_batch_size=batch_size, **flags)
    assert list(read_results("out")) == list(read_results(google))
    assert read_results("out") == pytest.approx(read_results(google), abs=2e-5)
    assert "--init_checkpoint" in output and "scores the training records" in output


@pytest.mark.parametrize(("optimizer", "saved_steps"), [("adamw", (3, 6)), ("lamb_wwm", (6,))])
@pytest.mark.slow
def test_six_steps(cli, google, flags, optimizer, saved_steps):
    cli("run_pretraining", "--do_train", optimizer=optimizer, save_checkpoints_steps=3, **SIX_STEPS, **flags)
    for step in saved_steps:
        ours, theirs = (read_checkpoint(f"{folder}/model.ckpt-{step}") for folder in ("out", google / optimizer))
        assert {name: t.dtype for name, t in ours.items()} == {name: t.dtype for name, t in theirs.items()}
        if optimizer == "lamb_wwm":  # This bias has no true gradient, and the trust ratio scales up its noise.
            ours, theirs = ({n: t for n, t in c.items() if not n.endswith("key/bias")} for c in (ours, theirs))
        assert_same_tensors(ours, theirs, tolerance=2e-4)
    rows = [line.split("\t") for line in Path("out/history.tsv").read_text().splitlines()]
    losses = [float(value) for _, _, metric, value in rows if metric == "loss"]
    expected = json.loads((google / "losses.json").read_text())[optimizer]
    # The first update has rate zero, so two losses are plain outputs. The rest inherit the weights' tolerance.
    assert losses[:2] == pytest.approx(expected[:2], abs=2e-5)
    assert losses[2:] == pytest.approx(expected[2:], abs=2e-4)


@pytest.mark.slow
def test_a_folder_that_google_left_resumes_with_its_optimizer_state(cli, google, flags):
    Path("out").mkdir()
    for path in (google / "adamw").glob("model.ckpt-3.*"):
        shutil.copyfile(path, f"out/{path.name}")
    Path("out/checkpoint").write_text('model_checkpoint_path: "/elsewhere/model.ckpt-3"\n')
    assert "lamb_m" in cli.fails("run_pretraining", "--do_train", optimizer="lamb", **SIX_STEPS, **flags)
    cli("run_pretraining", "--do_train", **SIX_STEPS, **flags)
    assert_same_tensors(read_checkpoint("out/model.ckpt-6"), read_checkpoint(google / "adamw/model.ckpt-6"), 2e-4)


def test_hidden_states(google):
    weights = locations.find_weights(str(google / "pretrained"))
    description = Description.read("golden", weights)
    encoder = BertEncoder(description.config)
    loading.load(encoder, read_tensors(weights), "golden")
    for line in (google / "features.jsonl").read_text("utf-8").splitlines():
        features = json.loads(line)["features"]
        ids = np.array([[description.vocabulary.ids[feature["token"]] for feature in features]], np.int32)
        is_sep = ids == description.vocabulary.ids["[SEP]"]
        segments = (np.cumsum(is_sep, axis=1) - is_sep).astype(np.int32)
        states = encoder({"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": segments})
        for layer in (0, 1):
            expected = [feature["layers"][layer]["values"] for feature in features]
            np.testing.assert_allclose(states[-1 - layer][0], expected, atol=2e-5, rtol=0)

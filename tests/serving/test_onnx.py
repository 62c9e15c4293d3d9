"""The ONNX export. Each export checks itself against the model, so these tests also show that the check can fail."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import random_models
import tokenizers
from helpers import run_card

import wwm_tf
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.modeling import weights
from wwm_tf.serving import onnx_check, onnx_export, onnx_exporter

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """The docs' test starts the exporter's own process."""
    monkeypatch.setattr(onnx_export, "run_exporter", onnx_exporter.export)


def outputs_for(folder, texts):
    encoded = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(texts)
    features = np.array([[row.ids, row.attention_mask, row.type_ids] for row in encoded]).transpose(1, 0, 2)
    inputs = dict(zip(onnx_exporter.INPUTS, features, strict=True))
    return onnxruntime.InferenceSession(f"{folder}/model.onnx").run(None, inputs)


def test_a_regressor_gives_its_scores_from_text_alone(cli):
    description = random_models.described("regressor")
    head = dataclasses.replace(description.settings.head, pair_truncation="transformers")
    model = wwm_tf.load(random_models.write("model", "regressor", description.with_settings(head=head)))
    assert "ONNX Runtime computes" in cli("export", "model", "out", format="onnx")
    pairs = [("好吃", "难吃"), ("小林[SEP]住杭州" * 9, "好吃" * 20), ("啊", "Abc 12")]
    expected = [result.score for result in model.classify(*zip(*pairs, strict=True))]
    np.testing.assert_allclose(outputs_for("out/onnx", pairs)[0][:, 0], expected, atol=1e-4)
    assert (
        run_card("out/onnx")
        and os.path.dirname(onnx_exporter.__file__).encode() not in Path("out/onnx/model.onnx").read_bytes()
    )
    stored = open_model("model")
    changed = {**stored.tensors, "output_bias": stored.tensors["output_bias"] + 0.01}
    with pytest.raises(wwm_tf.UserError, match="other outputs"):
        onnx_check.check("out/onnx/model.onnx", stored.description, changed)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("tagger", (2, 5, 5)), ("reader", (2, 5)), ("chooser", (2,)), ("embedder", (2, 32)), ("pretrained", (2, 5, None))],
)
def test_every_other_head_is_exported(cli, kind, shape):
    wwm_tf.load(random_models.write("model", kind)).save("out", "onnx")
    assert outputs_for("out/onnx", ["好", "很好吃"])[-1].shape == tuple(
        size or len(random_models.examples.VOCABULARY) for size in shape
    )
    assert ("They lack the CRF" in Path("out/onnx/README.md").read_text("utf-8")) == (kind == "tagger")


def test_a_head_that_transformers_lacks_is_refused(cli):
    assert "--format=saved_model" in cli.fails("export", random_models.write("model", "pointer"), "out", format="onnx")
    assert not os.path.exists("out")


def test_a_masked_lm_head_that_was_never_trained_is_left_out(cli):
    (description := random_models.described("pretrained")).write(".")
    google_format.write("./bert_model.ckpt", weights.by_name(random_models.built(description)))
    cli("export", ".", "out", format="onnx")
    assert outputs_for("out/onnx", ["好"])[0].shape == (1, 3, 32)

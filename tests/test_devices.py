"""What a CPU can prove about other devices. No test here may reach a cloud address."""

import json
import os
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY_CONFIG, assert_same_tensors, read_checkpoint, read_results

from wwm_tf.data import batches
from wwm_tf.data.record_files import RecordSet
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.tasks.pretraining.task import PretrainingTask
from wwm_tf.training.accumulation import Accumulation
from wwm_tf.training.devices import Devices
from wwm_tf.training.optimizers import BertOptimizer, Schedule
from wwm_tf.training.trainer import Trainer

TRAIN = ("run_pretraining", "--do_train")


@pytest.fixture(autouse=True)
def tpu(monkeypatch):
    """Stands in for everything that would talk to a TPU, and records the calls."""
    calls = mock.Mock()
    calls.TPUStrategy.return_value = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", calls.resolver)
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", calls.connect)
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", calls.initialize)
    monkeypatch.setattr(tf.distribute, "TPUStrategy", calls.TPUStrategy)
    with mock.patch.dict(os.environ):
        yield calls


@pytest.fixture
def flags(tiny, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(TINY_CONFIG | {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}))
    paths = {"input_file": tiny.records, "eval_file": tiny.held_out, "bert_config_file": config}
    return paths | {"train_batch_size": 4, "num_train_steps": 3, "learning_rate": 0.01}


def test_replicas_accumulation_and_static_shapes_give_the_same_weights(cli, flags, monkeypatch):
    cli(*TRAIN, output_dir="one", **flags)
    cli(*TRAIN, output_dir="parts", gradient_accumulation_steps=3, **flags)
    cli(*TRAIN, "--use_tpu", tpu_name="local", output_dir="static", **flags)
    two = Devices(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), "CPU")
    monkeypatch.setattr(Devices, "connect", lambda tpu: two)
    assert "2 CPU replicas" in cli(*TRAIN, output_dir="two", **flags)
    for other in ("parts", "static", "two"):
        assert_same_tensors(read_checkpoint(f"{other}/model.ckpt-3"), read_checkpoint("one/model.ckpt-3"), 1e-5)
        assert read_results(other) == pytest.approx(read_results("one"), abs=1e-5)
    assert "--train_batch_size=5" in cli.fails(*TRAIN, output_dir="odd", **(flags | {"train_batch_size": 5}))


def test_the_whole_step_compiles_under_xla_with_one_trace(tiny):
    records = RecordSet.open([str(tiny.records)])
    dataset = batches.training_batches(records, None, 8, 0, 0, tf.distribute.InputContext()).take(3)
    results = []
    for compiled in (True, False):
        task = PretrainingTask(BertConfig(**TINY_CONFIG), next_sentence=True, static_shapes=True)
        weights.randomize(task.model, 0, 0.2)
        optimizer = BertOptimizer("lamb", Schedule(0.01, 0, 3), task.model.trainable_variables)
        trainer = Trainer(task, optimizer, dataset, Accumulation(100, static_shapes=True), seed=0)
        step = tf.function(trainer.replica_step, jit_compile=compiled)
        for batch in dataset:
            step(batch)
        assert step.experimental_get_tracing_count() == 1
        results.append(task.model.masked_lm.dense.kernel.numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_remote_tpu_starts_in_order_and_works_on_urls(cli, tiny, flags, tpu):
    tf.io.gfile.makedirs("ram://tpu/data")
    tf.io.gfile.copy(str(tiny.records), "ram://tpu/data/train.tfrecord", overwrite=True)
    flags |= {"input_file": "ram://tpu/data/*.tfrecord", "eval_file": None, "output_dir": "ram://tpu/model"}
    cli(*TRAIN, "--use_tpu", tpu_name="pod", tpu_zone="zone", gcp_project="project", **flags)
    assert [call[0] for call in tpu.mock_calls] == ["resolver", "connect", "initialize", "TPUStrategy"]
    tpu.resolver.assert_called_once_with("pod", "zone", "project")
    assert os.environ["TPU_LOAD_LIBRARY"] == "0"
    assert "Nothing is left" in cli(*TRAIN, **flags)
    cli("convert_to_pytorch", "ram://tpu/model", "bundle", vocab_file=tiny.vocab)
    assert Path("bundle/model.safetensors").exists() and not Path("ram:").exists()


def test_a_remote_tpu_is_not_given_local_paths(cli, flags, tpu):
    assert cli.fails(*TRAIN, "--use_tpu", tpu_name="pod", output_dir="out", **flags).startswith("error: --input_file=")
    assert not tpu.mock_calls


def test_a_tpu_vm_gets_its_environment_and_a_failure_names_the_usual_cause(cli, flags, tpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "libtpu", types.SimpleNamespace(get_library_path=lambda: "/lib/libtpu.so"))
    os.environ["PJRT_DEVICE"] = "mine"
    tpu.initialize.side_effect = tf.errors.NotFoundError(None, None, "No TPUs")
    assert "tensorflow-tpu" in cli.fails(*TRAIN, "--use_tpu", tpu_name="local", output_dir="out", **flags)
    assert (os.environ["PJRT_DEVICE"], os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"]) == ("mine", "/lib/libtpu.so")
    tpu.connect.assert_not_called()

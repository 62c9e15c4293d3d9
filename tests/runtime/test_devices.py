"""What a CPU can prove about other devices. No test here may reach a cloud address."""

import gc
import json
import os
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY_CONFIG, read_checkpoint
from replicas import assert_equal_copies, assert_same_run, on_one_device, two_replicas, without_plots

from wwm_tf.io import files
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.embeddings import Embeddings
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.layout import layout_of
from wwm_tf.runtime import connection
from wwm_tf.runtime.options import DeviceOptions
from wwm_tf.training import optimizers
from wwm_tf.training.optimizers import BETA_2
from wwm_tf.training.trainer import Trainer

TRAIN = ("run_pretraining", "--do_train")
KINDS = ["pretraining", "packed", "classifier", "reader", "tagger"]


@pytest.fixture(autouse=True)
def collected():
    """Replaces the shared fixture. Even one collection after each test would take longer than some of the tests."""
    gc.disable()
    with without_plots():
        yield
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True)
def tpu(monkeypatch):
    """Stands in for everything that would talk to a TPU, and records the calls."""
    calls = mock.Mock()
    calls.TPUStrategy.return_value = two_replicas()
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", calls.resolver)
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", calls.connect)
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", calls.initialize)
    monkeypatch.setattr(tf.distribute, "TPUStrategy", calls.TPUStrategy)
    with mock.patch.dict(os.environ):
        yield calls


@pytest.fixture
def flags(tiny, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(TINY_CONFIG | {"num_hidden_layers": 1}))
    paths = {"input_file": tiny.records, "eval_file": tiny.held_out, "bert_config_file": config}
    return paths | {"train_batch_size": 4, "num_train_steps": 3, "learning_rate": 0.01}


@pytest.fixture
def one(runs, kind, tmp_path_factory):
    """The output folder of the same run on one device."""
    return on_one_device(tmp_path_factory, runs, kind)


@pytest.fixture
def trainers(monkeypatch):
    """Collects every Trainer that is created."""
    made, original = [], Trainer.__init__
    monkeypatch.setattr(Trainer, "__init__", lambda self, *rest: made.append(self) or original(self, *rest))
    return made


def use_two_replicas(monkeypatch):
    monkeypatch.setattr(connection, "_strategy", lambda *_: (two_replicas(), None))


@pytest.mark.parametrize("kind", [*KINDS, "student"])
@pytest.mark.slow
def test_xla_accumulation_and_replicas_give_one_devices_weights(cli, runs, kind, one, trainers, monkeypatch):
    assert "with XLA" in cli(*runs[kind], "--use_xla", output_dir="compiled", gradient_accumulation_steps=2)
    assert trainers[0]._step.experimental_get_tracing_count() == 1
    use_two_replicas(monkeypatch)
    assert "2 CPU replicas" in cli(*runs[kind], output_dir="two", gradient_accumulation_steps=3)
    assert_equal_copies(trainers[1])
    assert_same_run("compiled", one)
    assert_same_run("two", one)
    squares = [
        tensor.sum() for name, tensor in read_checkpoint(one / "model.ckpt-3").items() if name.endswith("lamb_v")
    ]
    assert sum(squares) == pytest.approx(1 - BETA_2**3, rel=1e-3)  # So every step was clipped, to a norm of one.


def train_in_bfloat16(cli, trainers, line, folder):
    cli(*line, "--use_xla", "--recompute_activations", precision="bfloat16", output_dir=folder)
    assert trainers[0]._step.experimental_get_tracing_count() == 1
    assert {tensor.dtype.name for tensor in read_checkpoint(f"{folder}/model.ckpt-3").values()} == {"float32", "int64"}
    results = files.read_text(f"{folder}/eval_results.txt").splitlines()
    assert results and np.isfinite([float(result.split(" = ")[1]) for result in results]).all()


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.slow
def test_pre_training_compiles_in_bfloat16_with_one_trace(cli, runs, kind, trainers):
    train_in_bfloat16(cli, trainers, runs[kind], "out")


@pytest.mark.parametrize("kind", KINDS[2:])
@pytest.mark.slow
def test_fine_tuning_compiles_in_bfloat16_with_one_trace_and_works_on_urls(cli, runs, kind, trainers):
    command, flags = runs[kind][0], dict(argument[2:].split("=") for argument in runs[kind][1:])
    for name in (name for name in flags if name.endswith("_file")):
        tf.io.gfile.copy(flags[name], url := f"ram://{kind}-in/{os.path.basename(flags[name])}", overwrite=True)
        flags[name] = url
    line, folder = [command, *(f"--{name}={value}" for name, value in flags.items())], f"ram://{kind}-out"
    train_in_bfloat16(cli, trainers, line, folder)
    assert "Nothing is left" in cli(*line, predict_file=flags["eval_file"], output_dir=folder)
    assert tf.io.gfile.glob(f"{folder}/predictions.json*") and not os.listdir()


@pytest.mark.parametrize("kind", ["pretraining", "tagger"])
@pytest.mark.slow
def test_the_paths_of_a_tpu_and_of_several_gpus_give_one_devices_weights(cli, runs, kind, one, trainers, monkeypatch):
    cli(*runs[kind], "--use_tpu", tpu_name="local", precision="float32", output_dir="tpu")
    use_two_replicas(monkeypatch)
    cli(*runs[kind], "--use_xla", "--recompute_activations", output_dir="gpus")
    for folder, trainer in zip(("tpu", "gpus"), trainers, strict=True):
        assert_equal_copies(trainer)
        assert_same_run(folder, one)
    assert "--train_batch_size=5" in cli.fails(*runs[kind], output_dir="odd", train_batch_size=5)


@pytest.mark.parametrize("like_gpus", [False, True])
@pytest.mark.slow
def test_float16_skips_a_step_that_overflows_and_lowers_its_scale(cli, runs, trainers, monkeypatch, like_gpus):
    if like_gpus:
        use_two_replicas(monkeypatch)
    flags = {"precision": "float16", "use_xla": like_gpus, "output_dir": "out"}
    line = [argument for argument in runs["classifier"] if not argument.startswith("--eval_file")]
    monkeypatch.setattr(optimizers, "_FIRST_EXPONENT", 24.0)
    cli(*line, **flags)
    skipped = read_checkpoint("out/model.ckpt-3")
    assert skipped["log2_loss_scale"] == 21 and not skipped["output_bias"].any()
    assert not any(tensor.any() for name, tensor in skipped.items() if name.endswith("lamb_m"))
    if like_gpus:
        assert_equal_copies(trainers[0])
    else:
        cli(*line, num_train_epochs=8, **flags)
        last = read_checkpoint("out/model.ckpt-20")
        assert 8 < last["log2_loss_scale"] < 21 and last["log2_loss_scale"] % 1 > 0 and last["output_bias"].all()


@pytest.mark.parametrize(("capability", "precision"), [((9, 0), "bfloat16"), ((7, 5), "float16"), ((6, 1), "float32")])
def test_a_gpu_gets_xla_and_the_precision_that_it_is_fast_in(monkeypatch, capability, precision):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["one", "other"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": capability})
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", grow := mock.Mock())
    tf.config.experimental.enable_tensor_float_32_execution(True)
    devices = connection.connect(DeviceOptions(), is_dry_run=True)
    assert (devices.replicas, devices.execution) == (2, Execution(True, precision))
    assert grow.mock_calls == [mock.call("one", True), mock.call("other", True)]
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.parametrize("is_packed", [False, True])
def test_with_static_shapes_only_the_word_table_is_gathered_and_the_gradients_are_the_same(is_packed):
    weights.randomize(embeddings := Embeddings(BertConfig(**TINY_CONFIG)), 0, 0.2)
    numbers = tf.reshape(tf.range(24), [3, 8])
    inputs = {"input_ids": numbers, "segment_ids": numbers % 2} | ({"position_ids": numbers % 5} if is_packed else {})

    def gradients(static_shapes):
        layout = layout_of(numbers >= 0, static_shapes)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layout.to_grid(embeddings(inputs, layout, DropoutKeys(0))) ** 3)
        return tape.gradient(loss, [embeddings.words, embeddings.segments, embeddings.positions])

    static, dynamic = gradients(True), gradients(False)
    assert [isinstance(gradient, tf.IndexedSlices) for gradient in static] == [True, False, False]
    for one, other in zip(static, dynamic, strict=True):
        np.testing.assert_allclose(tf.convert_to_tensor(one), tf.convert_to_tensor(other), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", ["packed", "classifier"])
@pytest.mark.slow
def test_a_dry_run_reaches_for_no_tpu_and_writes_nothing(cli, runs, kind, tpu):
    flags = {"use_tpu": True, "tpu_name": "local", "num_tpu_cores": 4, "output_dir": "deep/out"}
    output = cli(*runs[kind], "--dry_run", **flags)
    for expected in ("3 steps", "4 TPU replicas in bfloat16", " parameters", "Estimated memory", "compiles for XLA"):
        assert expected in output
    assert not tpu.mock_calls and not os.listdir()
    Path("deep").touch()
    assert "cannot be written" in cli.fails(*runs[kind], "--dry_run", **flags)
    assert "does not divide among 8" in cli.fails(
        *runs[kind], "--dry_run", train_batch_size=4, **flags | {"num_tpu_cores": None}
    )


@pytest.mark.parametrize("config", ["", "{", '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"index": 0}}'])
@pytest.mark.slow
def test_a_bad_tf_config_is_named(cli, runs, config):
    os.environ["TF_CONFIG"] = config
    assert "TF_CONFIG" in cli.fails(
        *runs["pretraining"], output_dir="out", distribution_strategy="multi_worker_mirrored"
    )


@pytest.mark.slow
def test_a_remote_tpu_starts_in_order_and_works_on_urls(cli, tiny, flags, tpu):
    tf.io.gfile.makedirs("ram://tpu/data")
    tf.io.gfile.copy(str(tiny.records), "ram://tpu/data/train.tfrecord", overwrite=True)
    flags |= {"input_file": "ram://tpu/data/*.tfrecord", "eval_file": None, "output_dir": "ram://tpu/model"}
    environment = {}
    tpu.connect.side_effect = lambda resolver: environment.update(os.environ)
    cli(*TRAIN, "--use_tpu", tpu_name="pod", tpu_zone="zone", gcp_project="project", **flags)
    assert [call[0] for call in tpu.mock_calls] == ["resolver", "connect", "initialize", "TPUStrategy"]
    tpu.resolver.assert_called_once_with("pod", "zone", "project")
    assert (environment["TPU_NAME"], environment["TPU_LOAD_LIBRARY"]) == ("pod", "0") and "TPU_NAME" not in os.environ
    assert "Nothing is left" in cli(*TRAIN, **flags)
    cli("convert_to_pytorch", "ram://tpu/model", "bundle", vocab_file=tiny.vocab)
    assert Path("bundle/model.safetensors").exists() and not Path("ram:").exists()


def test_a_bare_master_address_is_not_taken_for_a_name_and_too_many_cores_are_refused(cli, flags, tpu, monkeypatch):
    monkeypatch.setattr(tf.tpu.experimental.DeviceAssignment, "build", mock.Mock(side_effect=ValueError("only 8")))
    flags |= {"input_file": "ram://data", "eval_file": None, "output_dir": "ram://out", "num_tpu_cores": 9}
    assert "--num_tpu_cores=9: only 8" in cli.fails(*TRAIN, "--use_tpu", master="host.invalid:8470", **flags)
    tpu.resolver.assert_called_once_with("grpc://host.invalid:8470", None, None)


def test_a_url_does_not_hide_the_gpus_from_a_runner(cli, monkeypatch):
    monkeypatch.setattr(tf.config, "set_visible_devices", hide := mock.Mock())
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    seen, prepare = [], connection.prepare_devices
    monkeypatch.setattr(
        connection, "prepare_devices", lambda: seen.append("CUDA_VISIBLE_DEVICES" in os.environ) or prepare()
    )
    cli.fails("run_classifier", "--do_train", data_dir="ram://nowhere", output_dir="out")
    cli.fails("extract_features", init_checkpoint="ram://nowhere", input_file="in", output_file="out")
    hide.assert_not_called()
    assert seen and not any(seen)


def test_a_remote_tpu_is_not_given_local_paths(cli, flags, tpu):
    assert cli.fails(*TRAIN, "--use_tpu", tpu_name="pod", output_dir="out", **flags).startswith("error: --input_file=")
    assert not tpu.mock_calls


def test_a_tpu_vm_gets_its_environment_and_a_failure_names_the_usual_cause(cli, flags, tpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "libtpu", types.SimpleNamespace(get_library_path=lambda: "/lib/libtpu.so"))
    os.environ["PJRT_DEVICE"], environment = "mine", {}
    tpu.resolver.side_effect = lambda *arguments: environment.update(os.environ)
    tpu.initialize.side_effect = tf.errors.NotFoundError(None, None, "No TPUs")
    assert "tensorflow-tpu" in cli.fails(*TRAIN, "--use_tpu", tpu_name="local", output_dir="out", **flags)
    assert (environment["PJRT_DEVICE"], environment["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"]) == ("mine", "/lib/libtpu.so")
    assert "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" not in os.environ
    tpu.connect.assert_not_called()

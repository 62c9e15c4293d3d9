"""Runs each training command under the real TPUStrategy, with two logical CPUs standing in for the TPU's cores.

Variables are built, saved and restored for real. Each step is traced but cannot run, so its graph is examined instead.
"""

import functools
import gc
import json
import re
import shutil
import types
from pathlib import Path

import pytest

from wwm_tf import startup
from wwm_tf.cli import main

startup.import_tensorflow()

import tensorflow as tf  # noqa: E402
from in_batch_negatives import CONFIG, InBatchNegatives, pairs  # noqa: E402
from tensorflow.python.framework import kernels  # noqa: E402

from wwm_tf.modeling.encoder import BertEncoder  # noqa: E402
from wwm_tf.runtime import connection, shuffling  # noqa: E402
from wwm_tf.runtime.options import DeviceOptions  # noqa: E402
from wwm_tf.runtime.predictor import Predictor  # noqa: E402
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS, TAGGERS  # noqa: E402
from wwm_tf.training.optimizers import BertOptimizer, Schedule  # noqa: E402
from wwm_tf.training.trainer import Evaluator, Trainer  # noqa: E402

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.add(1.0, 1.0)  # The first operation registers the kernels of XLA.

SAMPLES = Path(__file__).parents[1] / "released/0.3.0"
TPU = ["--use_tpu", "--tpu_name=local", "--output_dir=out"]
# The bridge removes these, or turns them into XLA's own calls and loops, so they need no kernel.
STRUCTURE = {"PartitionedCall", "StatefulPartitionedCall", "Placeholder", "NoOp", "TPUReplicateMetadata"}


class NameOfCore(str):
    """A CPU's name, which claims to be a TPU's when the strategy asks."""

    def __contains__(self, part):
        return part == "device:TPU:" or super().__contains__(part)


class Resolver:
    def __init__(self, *arguments):
        pass

    def get_tpu_system_metadata(self):
        names = [NameOfCore(f"/job:localhost/replica:0/task:0/device:CPU:{index}") for index in range(2)]
        devices = [types.SimpleNamespace(name=name) for name in names]
        return types.SimpleNamespace(devices=devices, num_cores=2, num_hosts=1, num_of_cores_per_host=2)


@pytest.fixture
def traced(monkeypatch, tmp_path):
    """Collects each step that would have run on the TPU."""
    steps = {}

    def train(trainer, count):
        steps["train"] = trainer._run.get_concrete_function(trainer._iterator, tf.constant(count))
        assert_updates_each_variable_on_its_core(steps["train"], trainer.optimizer)
        trainer.optimizer.iterations.assign_add(count)
        return {"loss": 1.0, "tokens": 1.0}

    def evaluate(evaluator, count):
        steps["evaluate"] = evaluator._run.get_concrete_function(iter(evaluator.batches))
        return {"loss": 1.0}

    def step_for(predictor, batch, real=Predictor._step_for):
        steps["predict"] = step = real(predictor, batch).get_concrete_function(batch)
        return lambda batch: tf.nest.map_structure(lambda out: tf.zeros(out.shape, out.dtype), step.structured_outputs)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", Resolver)
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", lambda resolver: None)
    monkeypatch.setattr(Trainer, "train", train)
    monkeypatch.setattr(Evaluator, "evaluate", evaluate)
    monkeypatch.setattr(Predictor, "_step_for", step_for)
    gc.disable()  # Searching TensorFlow's graphs would take a third of the time.
    yield steps
    steps.clear()
    gc.enable()
    gc.collect()
    gc.freeze()


def operations_on_the_tpu(step):
    """Returns the nodes that are marked for the TPU, and those of all the functions that they call."""
    graph = step.graph.as_graph_def()
    functions = {function.signature.name: function.node_def for function in graph.library.function}
    found = [node for nodes in (graph.node, *functions.values()) for node in nodes if "_tpu_replicate" in node.attr]
    for node in found:  # The list grows as calls are followed.
        for value in node.attr.values():
            for callee in (value.func, *value.list.func):
                found += functions.pop(callee.name, ())
    return found


def assert_updates_each_variable_on_its_core(step, optimizer):
    """Each trained variable and each tensor of optimizer state is assigned once, through a handle for each core."""
    functions = step.graph.as_graph_def().library.function
    (body,) = (item.node_def for item in functions if any(node.op == "TPUReplicateMetadata" for node in item.node_def))
    handles = {node.name: node for node in body if node.op == "TPUReplicatedInput"}
    assignments = [node for node in body if node.op == "AssignVariableOp" and "_tpu_replicate" in node.attr]
    assigned = {node.input[0].partition(":")[0] for node in assignments}
    assert len(assignments) == len(assigned) == len(optimizer.trained) + len(optimizer.state())
    for name in assigned:
        assert handles[name].attr["is_mirrored_variable"].b
        assert handles[name].attr["is_packed"].b or len(set(handles[name].input)) == 2


@functools.cache
def tpu_kernels(operation):
    return [k for k in kernels.get_registered_kernels_for_op(operation).kernel if k.device_type == "XLA_TPU_JIT"]


def has_kernel(node):
    def allows(constraint):
        value = node.attr[constraint.name]
        wanted = {value.type} if value.WhichOneof("value") == "type" else set(value.list.type)
        return wanted <= set(constraint.allowed_values.list.type)

    return node.op in STRUCTURE or any(all(map(allows, kernel.constraint)) for kernel in tpu_kernels(node.op))


def falls_back_to_the_host(step):
    program = tf.mlir.experimental.convert_function(step, "tf-standard-pipeline,tf-replicated-clustering-bridge-v2")
    assert "tf_device.cluster" in program
    return bool(re.search("XlaHostCompute|XlaRecvAtHost|_xla_outside_compilation", program))


def assert_all_on_the_tpu(steps, expected):
    assert steps.keys() == expected
    for name, step in steps.items():
        assert not falls_back_to_the_host(step), name
        operations = operations_on_the_tpu(step)
        assert any("MatMul" in node.op for node in operations), name
        assert {node.op for node in operations if not has_kernel(node)} == set(), name


def test_the_checks_notice_an_operation_that_a_tpu_lacks():
    strategy = tf.distribute.TPUStrategy(Resolver())

    def through_text(number):
        return tf.strings.to_number(tf.strings.as_string(number))

    @tf.function
    def step(compute):
        return strategy.run(compute, (tf.ones([2]),))

    on_the_host = step.get_concrete_function(lambda x: tf.compat.v1.tpu.outside_compilation(through_text, x + 1) + 1)
    assert falls_back_to_the_host(on_the_host)
    operations = operations_on_the_tpu(step.get_concrete_function(lambda x: through_text(x + 1)))
    assert {node.op for node in operations if not has_kernel(node)} == {"AsString", "StringToNumber"}


def test_a_coupled_loss(traced):
    devices = connection.connect(DeviceOptions(use_tpu=True, tpu_name="local"))
    with devices.strategy.scope():
        objective = InBatchNegatives(BertEncoder(CONFIG, devices.execution))
        optimizer = BertOptimizer("adamw", Schedule(0.1, 0, 9), objective.model.trainable_variables)
        batches = functools.partial(shuffling.training_batches, pairs(8), 8, 0, 0)
        dataset = devices.strategy.distribute_datasets_from_function(batches)
        Trainer(objective, optimizer, dataset, devices.accumulation(CONFIG, 8, 2), 0, devices).train(1)
    assert_all_on_the_tpu(traced, {"train"})


@pytest.mark.parametrize("name", ["pretraining", "markbert", "chinesebert", "exbert"])
def test_pre_training(traced, name, capsys):
    line = ["run_pretraining", "--do_train", "--do_eval", *TPU, "--train_batch_size=4"]
    line += [f"--input_file={SAMPLES / name}/records", f"--init_checkpoint={SAMPLES / name}"]
    assert main.run([*line, "--num_train_steps=5"]) == 0
    assert_all_on_the_tpu(traced, {"train", "evaluate"})
    assert any("While" in operation.type for operation in traced["train"].graph.get_operations())
    assert main.run([*line, "--num_train_steps=5"]) == 0
    assert "Resuming from out/model.ckpt-5" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("runner", "model", "options"),
    [
        *((runner, "pretraining", []) for runner in ("run_classifier", "run_squad")),
        *(("run_ner", "pretraining", [f"--head={head}"]) for head in TAGGERS),
        *(("run_ner", "pretraining", [f"--lexicon_encoder={name}"]) for name in LEXICON_ENCODERS),
        *(("run_classifier", "pretraining", [f"--problem_type={name}"]) for name in ("multi_label", "regression")),
        ("run_ner", None, []),
        ("run_squad", "markbert", ["--precision=float32"]),
        ("run_ner", "chinesebert", []),
        ("run_classifier", "exbert", ["--recompute_activations"]),
    ],
    ids=str,
)
def test_fine_tuning(traced, runner, model, options):
    files = [
        f"--{flag}_file={shutil.copy(next((SAMPLES / runner).glob(f'{name}.*')), '.')}"
        for flag, name in (("train", "train"), ("eval", "dev"))
    ]
    for table in Path().glob("*.tsv"):  # Numbers can be classes or scores.
        table.write_text(table.read_text("utf-8").replace("好评", "1").replace("差评", "0"), "utf-8")
    start = [f"--init_checkpoint={SAMPLES / model}"] if model else []
    sizes = ["--train_batch_size=4", "--eval_batch_size=4", "--num_train_epochs=1"]
    assert main.run([runner, *TPU, *files, *start, *sizes, *options]) == 0
    assert_all_on_the_tpu(traced, {"train", "predict"})
    assert Path("out/eval_results.txt").exists()


@pytest.mark.parametrize("runner", ["run_classifier", "run_squad", "run_ner"])
def test_distillation(traced, runner):
    train = shutil.copy(next((SAMPLES / runner).glob("train.*")), ".")
    config = json.loads((SAMPLES / runner / "bert_config.json").read_text())
    Path("narrow.json").write_text(json.dumps(config | {"hidden_size": config["num_attention_heads"]}))
    options = [f"--train_file={train}", "--bert_config_file=narrow.json", "--train_batch_size=4"]
    assert main.run(["distill", str(SAMPLES / runner), *TPU, *options, "--num_train_epochs=1"]) == 0
    assert_all_on_the_tpu(traced, {"train", "predict"})


def test_distillation_on_plain_text(traced):
    line = ["run_pretraining", "--do_train", *TPU, "--train_batch_size=4", "--num_train_steps=5", "--num_layers=1"]
    assert main.run([*line, f"--input_file={SAMPLES}/pretraining/records", f"--teacher={SAMPLES}/pretraining"]) == 0
    assert_all_on_the_tpu(traced, {"train"})

"""Runs the commands of docs/devices.md on the TPU build, each in a process of its own, as a user would."""

import ctypes.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests/released/0.3.0"
MODEL = SAMPLES / "pretraining"
TRAIN = ["run_pretraining", "--do_train", f"--input_file={MODEL}/records", f"--init_checkpoint={MODEL}"]
# A TPU host has none of the extras.
NEEDS_AN_EXTRA = re.compile(r"^(import|from) (torch|transformers|fastapi|uvicorn)\b", re.MULTILINE)
TPU = ["--use_tpu", "--tpu_name=local"]
# TensorFlow's C++ code prints the first as it opens the library, and the second if it then leaves the TPU alone.
LOOKS_FOR_THE_TPU, LEAVES_THE_TPU = "Libtpu path is", "TPU_LOAD_LIBRARY=0, not loading libtpu"


@pytest.fixture
def python(tmp_path):
    """With `has_libtpu`, another library stands in for libtpu. A process that tries to take the TPU then dies."""

    def run(*arguments, has_libtpu=True, **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("TF_", "TPU_", "GCS_"))
        }
        if has_libtpu:
            environment["TPU_LIBRARY_PATH"] = ctypes.util.find_library("m")
        line = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            line, env=environment | variables, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )

    return run


@pytest.fixture
def wwm_tf(python):
    def run(*arguments):
        result = python("-m", "wwm_tf", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_there_is_no_second_tensorflow(python):
    code = (
        "import importlib.metadata as m; print(*(d.name for d in m.distributions() if d.name.startswith('tensorflow')))"
    )
    assert python("-c", code).stdout.split() == ["tensorflow_tpu"]


def test_every_module_can_be_imported_on_this_python(python):
    """Before Python 3.14, an annotation is evaluated where it stands."""
    paths = [path for path in ROOT.glob("wwm_tf/**/[!_]*.py") if not NEEDS_AN_EXTRA.search(path.read_text("utf-8"))]
    modules = ", ".join(".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths)
    result = python("-c", f"import {modules}", TPU_LOAD_LIBRARY="0")
    assert result.returncode == 0, result.stderr


def test_data_creation_and_a_dry_run_leave_the_tpu_alone(wwm_tf):
    recipe = ["--recipe=bert_wwm", "--max_seq_length=32"]
    text = SAMPLES / "texts.txt"
    wwm_tf(
        "create_pretraining_data",
        *recipe,
        "--pack",
        "--num_shards=2",
        f"--input_file={text}",
        f"--vocab_file={MODEL}",
        "--output_file=phase1/train.tfrecord",
    )
    output = wwm_tf(
        "run_pretraining",
        *recipe,
        "--do_train",
        *TPU,
        "--input_file=phase1",
        f"--init_checkpoint={MODEL}",
        "--output_dir=out",
        "--dry_run",
    )
    assert "8 TPU replicas in bfloat16" in output and "only the TPU can compile it" in output
    assert "Example 1" in wwm_tf("inspect", "phase1")


def test_conversion_and_prediction_leave_the_tpu_alone(wwm_tf):
    wwm_tf("convert_to_pytorch", SAMPLES / "run_classifier", "bundle")
    wwm_tf("convert_to_tf", "bundle/pytorch_model.bin", "copy")
    found = json.loads(wwm_tf("predict", "copy", SAMPLES / "texts.txt").splitlines()[0])
    expected = json.loads((SAMPLES / "run_classifier.jsonl").read_text("utf-8").splitlines()[0])
    assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)


def test_evaluation_and_export_work_on_the_hosts_cpu(wwm_tf):
    tagger = SAMPLES / "run_ner"
    assert "eval_f1 = 1" in wwm_tf(
        "run_ner", f"--init_checkpoint={tagger}", f"--eval_file={tagger}/dev.bmes", "--output_dir=out"
    )
    assert "Wrote served/quantized" in wwm_tf("export", tagger, "served")


def test_the_python_interface_leaves_the_tpu_alone_and_free_for_a_child_process(python):
    code = f"import os, wwm_tf; print(wwm_tf.load('{MODEL}').embed('杭州').shape, 'TPU_LOAD_LIBRARY' in os.environ)"
    result = python("-c", code, TF_CPP_MIN_LOG_LEVEL="0")
    assert result.stdout.strip() == "(8,) False" and LEAVES_THE_TPU in result.stderr


def test_training_takes_the_tpu(python):
    result = python("-m", "wwm_tf", *TRAIN, *TPU, "--output_dir=out", TF_CPP_MIN_LOG_LEVEL="0")
    assert result.returncode and LOOKS_FOR_THE_TPU in result.stderr and LEAVES_THE_TPU not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [(TPU, "error: --use_tpu: cannot start the TPU local"), ([], "error: Training on the CPU needs XLA")],
)
def test_training_without_the_hardware_says_why(python, tmp_path, options, message):
    result = python("-m", "wwm_tf", *TRAIN, *options, "--output_dir=out", has_libtpu=False)
    assert result.returncode == 1 and result.stderr.splitlines()[-1].startswith(message)
    assert options or len(result.stderr.splitlines()) == 1
    assert "Traceback" not in result.stderr and not (tmp_path / "out").exists()

import contextlib
import dataclasses
import gc
import importlib.util
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from wwm_tf import startup
from wwm_tf.cli import main
from wwm_tf.cli.dispatch import dispatch

# Each core has a process of tests, so further BLAS threads would only spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A CUDA build of PyTorch comes with Triton, which crashes if it is loaded after TensorFlow.
if importlib.util.find_spec("triton"):
    importlib.import_module("triton")
# Tiny models spend their time being compiled, not being run.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
startup.import_tensorflow()

import examples  # noqa: E402
import random_models  # noqa: E402
import tensorflow as tf  # noqa: E402
from helpers import TINY_CONFIG, VOCABULARY, demo_corpus  # noqa: E402

# Two logical CPUs stand in for two devices. This must come before any other use of TensorFlow.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def collected():
    """The collector runs only between tests. Otherwise it searches TensorFlow's graphs again and again."""
    gc.disable()
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def in_process_probe(monkeypatch):
    """The converter's check runs in this process. Commands that are started as processes still use their own."""
    from wwm_tf.serving import transformers_check, transformers_probe

    def probe(**request):
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        return json.loads(json.dumps(transformers_probe.run(**request), default=float))

    monkeypatch.setattr(transformers_check, "started_probe", lambda folder: contextlib.nullcontext(probe))


def pytest_unconfigure():
    gc.unfreeze()  # Otherwise Triton reports its frozen objects as leaks.


@pytest.fixture(scope="session")
def reference():
    """The folder of golden outputs and real data, which is no part of this repository."""
    path = Path(os.environ.get("WWM_TF_REFERENCE_DATA", Path(__file__).parents[2] / "shared"))
    if not (path / "golden").is_dir():
        pytest.skip("no reference data; set WWM_TF_REFERENCE_DATA")
    return path


@pytest.fixture(scope="session")
def released(reference):
    return reference / "data/checkpoints/chinese_wwm_L-12_H-768_A-12"


def command_line(arguments, flags):
    return [*map(str, arguments), *(f"--{name}={value}" for name, value in flags.items() if value is not None)]


class Cli:
    """Runs commands in this process."""

    def __init__(self, capture):
        self._capture = capture

    def __call__(self, *arguments, **flags):
        """Expects success, and returns all that was printed."""
        self._capture.readouterr()
        status = main.run(command_line(arguments, flags))
        output = self._capture.readouterr()
        assert status == 0, output.err
        return output.out + output.err

    def fails(self, *arguments, **flags):
        """Expects a non-zero exit with one line, and returns it."""
        self._capture.readouterr()
        status = main.run(command_line(arguments, flags))
        lines = self._capture.readouterr().err.splitlines()
        assert status != 0
        assert len(lines) == 1, lines
        return lines[0]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(capfd)


@pytest.fixture(scope="session")
def runs(tiny, tmp_path_factory):
    """For each kind of model, the command line of a short run without dropout, less its output folder."""
    folder = tmp_path_factory.mktemp("runs")
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    (folder / "config.json").write_text(json.dumps(TINY_CONFIG | no_dropout))
    create = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "output_file": folder / "packed", "num_shards": 5}
    dispatch(command_line(["create_pretraining_data", "--pack", "--dynamic_masking"], create | {"max_seq_length": 32}))
    pretraining = {"do_train": True, "do_eval": True, "bert_config_file": folder / "config.json", "max_eval_steps": 2}
    pretraining |= {"train_batch_size": 4, "num_train_steps": 3, "learning_rate": 0.01}
    files = examples.write_task_files(folder)
    # LAMB's update follows the gradient smoothly from the start, where BERT's Adam magnifies rounding errors.
    common = examples.write_model(folder / "new", initializer_range=0.3, **no_dropout) | {
        "num_train_epochs": 1,
        "optimizer": "lamb",
    }
    common |= {"learning_rate": 0.001}
    tagging = files["run_ner"] | common | {"crf_lr_multiplier": 1, "rnn_lr_multiplier": 1}
    student = examples.write_model(folder / "student", hidden_size=16, **no_dropout)
    student["teacher"] = random_models.write(folder / "teacher", "classifier", num_hidden_layers=2)
    flags = {
        "pretraining": ("run_pretraining", pretraining | {"input_file": tiny.records}),
        "packed": ("run_pretraining", pretraining | {"input_file": folder / "packed"}),
        "classifier": ("run_classifier", files["run_classifier"] | common),
        "reader": ("run_squad", files["run_squad"] | common),
        "tagger": ("run_ner", tagging | {"head": "bilstm_crf", "rnn_size": 32}),
        "student": ("distill", files["run_classifier"] | common | student),
    }
    return {name: command_line([command], values) for name, (command, values) in flags.items()}


@dataclasses.dataclass
class Tiny:
    corpus: Path
    vocab: Path
    config: Path
    records: Path
    held_out: Path
    model: Path  # Trained for four steps. Tests only read it.


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    names = ("corpus.txt", "vocab.txt", "bert_config.json", "train.tfrecord", "eval.tfrecord", "model")
    paths = Tiny(*(folder / name for name in names))
    paths.corpus.write_text(demo_corpus(), encoding="utf-8")
    VOCABULARY.write(str(paths.vocab))
    paths.config.write_text(json.dumps(TINY_CONFIG))
    create = {"input_file": paths.corpus, "vocab_file": paths.vocab, "output_file": paths.records}
    create |= {"eval_output_file": paths.held_out, "eval_fraction": 0.1, "max_seq_length": 24, "dupe_factor": 2}
    dispatch(command_line(["create_pretraining_data"], create))
    train = {"input_file": paths.records, "bert_config_file": paths.config, "output_dir": paths.model}
    train |= {"num_train_steps": 4, "train_batch_size": 8, "learning_rate": 0.05}
    dispatch(command_line(["run_pretraining", "--do_train"], train))
    return paths

import dataclasses
import importlib.util
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from wwm_tf.cli import main, startup

# A CUDA build of PyTorch comes with Triton, which crashes if it is loaded after TensorFlow.
if importlib.util.find_spec("triton"):
    importlib.import_module("triton")
startup.import_tensorflow()

import tensorflow as tf  # noqa: E402
from helpers import TINY_CONFIG, VOCABULARY, demo_corpus  # noqa: E402

# Two logical CPUs stand in for two devices. This must come before any other use of TensorFlow.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
    main.dispatch(command_line(["create_pretraining_data"], create))
    train = {"input_file": paths.records, "bert_config_file": paths.config, "output_dir": paths.model}
    train |= {"num_train_steps": 4, "train_batch_size": 8, "learning_rate": 0.05}
    main.dispatch(command_line(["run_pretraining", "--do_train"], train))
    return paths

"""Two logical CPUs that stand in for two devices, and the runs on one device that they are compared with."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_tensors, read_checkpoint, read_results, without_idle_biases

from wwm_tf.cli.dispatch import dispatch
from wwm_tf.modeling import weights


@functools.cache
def two_replicas():
    """There is one for the whole process. A second would reuse the first one's keys for its collective operations."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@functools.cache
def on_one_device(base, *line):
    """Returns the output folder of this command line, which is run only once. `base` is the session's folder."""
    folder = Path(tempfile.mkdtemp(dir=base))
    dispatch([*line, f"--output_dir={folder}", "--distribution_strategy=one_device"])
    return folder


def assert_same_run(folder, other):
    assert_same_tensors(*(without_idle_biases(read_checkpoint(f"{at}/model.ckpt-3")) for at in (folder, other)), 1e-5)
    assert read_results(folder) == pytest.approx(read_results(other), abs=1e-5)


def assert_equal_copies(trainer):
    """A checkpoint holds only the first replica's copy of each variable, so it cannot show this."""
    for name, variable in (weights.by_name(trainer.objective.model) | trainer.optimizer.state()).items():
        first, second = variable.values
        assert first.device != second.device
        np.testing.assert_array_equal(first, second, err_msg=name)

"""Two logical CPUs that stand in for two devices, and the runs on one device that they are compared with."""

import contextlib
import functools
import os
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same_tensors, read_checkpoint, read_results, without_idle_biases

from wwm_tf.cli.dispatch import dispatch
from wwm_tf.modeling import weights
from wwm_tf.training.history import History


@functools.cache
def two_replicas():
    """There is one for the whole process. A second would reuse the first one's keys for its collective operations."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def on_one_device(tmp_path_factory, runs, kind):
    """Returns the output folder of one of the `runs`. It is made once, and shared by all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"one_device_{kind}"
    if not folder.exists():
        staged = tmp_path_factory.mktemp("staged")
        dispatch([*runs[kind], f"--output_dir={staged}", "--distribution_strategy=one_device"])
        with contextlib.suppress(OSError):  # Another process may have finished first.
            staged.rename(folder)
    return folder


def without_plots():
    """Drawing the loss at every save takes a noticeable part of a three-step run. Other tests check the plot."""
    return mock.patch.object(History, "save_plot")


def assert_same_run(folder, other):
    assert_same_tensors(*(without_idle_biases(read_checkpoint(f"{at}/model.ckpt-3")) for at in (folder, other)), 1e-5)
    assert read_results(folder) == pytest.approx(read_results(other), abs=1e-5)


def assert_equal_copies(trainer):
    """A checkpoint holds only the first replica's copy of each variable, so it cannot show this."""
    for name, variable in (weights.by_name(trainer.objective.model) | trainer.optimizer.state()).items():
        first, second = variable.values
        assert first.device != second.device
        np.testing.assert_array_equal(first, second, err_msg=name)

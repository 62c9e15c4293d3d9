"""Keeps a run's folder as a failing machine would have left it."""

import shutil
from unittest import mock

from replicas import without_plots

from wwm_tf.cli.dispatch import dispatch
from wwm_tf.training.trainer import Trainer


def train_and_copy(line, folder, step):
    """Runs a training command into folder/out, and copies that to folder/interrupted just after this step."""

    def train(trainer, steps, real=Trainer.train):
        if trainer.optimizer.iterations >= step and not (folder / "interrupted").exists():
            shutil.copytree(folder / "out", folder / "interrupted")
        return real(trainer, steps)

    with without_plots(), mock.patch.object(Trainer, "train", train):
        dispatch([*line, f"--output_dir={folder}/out"])

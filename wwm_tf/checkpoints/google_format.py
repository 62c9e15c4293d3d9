"""Reads and writes TF1 checkpoints: plain tensors by name, with no object graph."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import locations
from wwm_tf.errors import UserError, first_line


class Checkpoint(Mapping[str, np.ndarray]):
    """Reads each tensor only when it is asked for, so unused optimizer state costs nothing."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        with self._reading("its index"):
            self._reader = tf.compat.v1.train.NewCheckpointReader(prefix)
            self._names = dict.fromkeys(sorted(self._reader.get_variable_to_shape_map()))

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(name)
        with self._reading(name):
            return self._reader.get_tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
            raise UserError(
                f"{self._prefix}: cannot read {what}: a file of this checkpoint is missing, cut short or "
                f"damaged ({first_line(error)}). {_advice(self._prefix)}"
            ) from None


def _advice(prefix: str) -> str:
    folder, name = os.path.split(prefix)
    if not (saved := re.fullmatch(r"model\.ckpt-(\d+)", name)):
        return "Download or copy it again."
    if earlier := [step for step in locations.saved_steps(folder) if step < int(saved[1])]:
        return f"Move its files out of the folder to fall back on step {earlier[-1]}."
    return "The folder has no earlier checkpoint. Restore this one from a copy, or train again in a new folder."


def write(prefix: str, tensors: Mapping[str, tf.Variable | np.ndarray]) -> None:
    """Writes a checkpoint. TensorFlow gives the index its name last, so a checkpoint that has one is complete."""
    try:
        with tf.device("CPU:0"):
            values, slices = [tf.convert_to_tensor(tensor) for tensor in tensors.values()], [""] * len(tensors)
            tf.raw_ops.SaveV2(prefix=prefix, tensor_names=list(tensors), shape_and_slices=slices, tensors=values)
    except tf.errors.OpError as error:
        cause = first_line(error).rpartition("; ")[2].partition(" [Op:")[0]
        raise UserError(f"{prefix}: could not be saved ({cause}). Earlier checkpoints are intact.") from None

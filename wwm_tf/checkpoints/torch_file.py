"""Reads and writes the files of torch.save, such as pytorch_model.bin."""

from collections.abc import Mapping

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files


def read(path: str) -> dict[str, np.ndarray]:
    import torch

    with files.local_copy(path) as local:
        try:
            state = torch.load(local, map_location="cpu", weights_only=True)  # Runs no code from the file.
            return {name: tensor.detach().float().numpy() for name, tensor in state.items()}
        except Exception:  # Unpickling can raise nearly anything.
            raise UserError(f"{path}: cut short, damaged, or more than a plain dictionary of tensors.") from None


def write(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    import torch

    with open(path, "wb") as stream:
        torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, stream)

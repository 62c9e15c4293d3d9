"""Counts the scored examples that a model was also trained on.

A run's folder keeps a digest of each training example, so a later evaluation can count them too.
"""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.folder_layout import RUN_FOLDER_PREFIX, TRAINING_DIGESTS_FILE
from wwm_tf.io import files

METRIC = "examples_also_in_training"
_TEXT_ATTRIBUTES = ("text", "text_b", "passage")
_DIGEST = np.dtype("<u8")


def main_text(example: Any) -> str:
    return getattr(example, "passage", None) or example.text


def digests(examples: Sequence[Any]) -> np.ndarray:
    """Returns a 64-bit digest of each example's texts. Labels, white space and letter case do not count."""

    def digest(example: Any) -> bytes:
        texts = ("".join((getattr(example, name, None) or "").split()) for name in _TEXT_ATTRIBUTES)
        content = "\t".join(texts).lower().encode(errors="surrogatepass")
        return hashlib.blake2b(content, digest_size=_DIGEST.itemsize).digest()

    return np.frombuffer(b"".join(map(digest, examples)), _DIGEST)


def training_digests(model: str) -> np.ndarray:
    """Returns the digests kept with a run's folder or checkpoint. There are none for any other model."""
    folder = os.path.dirname(model) if os.path.basename(model).startswith("model.ckpt-") else model
    for inner in ("", f"{RUN_FOLDER_PREFIX}1"):  # All the runs of --num_runs have the same training file.
        if files.is_regular(path := os.path.join(folder, inner, TRAINING_DIGESTS_FILE)):
            with files.open_binary(path) as stream:
                content = stream.read()
            return np.frombuffer(content, _DIGEST, len(content) // _DIGEST.itemsize)
    return digests([])


def count(training: str | np.ndarray, examples: Sequence[Any]) -> int:
    """`training` is the training examples' digests, or a run's folder that keeps them."""
    known = training_digests(training) if isinstance(training, str) else training
    return int(np.isin(digests(examples), known).sum()) if len(known) else 0


def remark(path: str, shared: int, total: int) -> str:
    """Returns the sentence to show beside a score, or an empty one if no example is shared."""
    return f"{shared:,} of the {total:,} examples in {path} are also in the training data." if shared else ""

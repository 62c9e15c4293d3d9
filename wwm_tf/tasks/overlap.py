"""Finds examples with equal texts, and counts the scored examples that a model was also trained on.

A run's folder keeps a digest of each training example, so a later evaluation can count them too.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.folder_layout import RUN_FOLDER_PREFIX, TRAINING_DIGESTS_FILE
from wwm_tf.io import files

METRIC = "examples_also_in_training"
_TEXT_ATTRIBUTES = ("text", "text_b", "passage")
_MAX_GROUP_SHARE = 0.25
_DIGEST = np.dtype("<u8")


def main_text(example: Any) -> str:
    return getattr(example, "passage", None) or example.text


def digests(examples: Sequence[Any]) -> np.ndarray:
    """Returns a 64-bit digest of each example's texts. Labels, white space and letter case do not count."""
    return _digests([getattr(example, name, None) or "" for name in _TEXT_ATTRIBUTES] for example in examples)


def groups(examples: Sequence[Any]) -> np.ndarray:
    """Returns a number for each example, which is equal for those that have the same passage or first text.

    A text that a large share of the examples have, such as a fixed question, groups only examples that are equal.
    """
    by_text = _digests([main_text(example)] for example in examples)
    _, group, sizes = np.unique(by_text, return_inverse=True, return_counts=True)
    return np.where(sizes[group] > max(_MAX_GROUP_SHARE * len(examples), 1), digests(examples), by_text)


def _digests(examples: Iterable[Sequence[str]]) -> np.ndarray:
    def digest(texts: Sequence[str]) -> bytes:
        content = "\t".join("".join(text.split()) for text in texts).lower().encode(errors="surrogatepass")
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

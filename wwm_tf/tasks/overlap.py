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
    """Returns a 64-bit digest of each example's texts. Labels, white space and letter case do not count.

    The order of a pair's texts does not count either, if its class sets `is_symmetric`.
    """

    def texts(example: Any) -> list[str]:
        own = [getattr(example, name, None) or "" for name in _TEXT_ATTRIBUTES]
        return [*sorted(own[:2], key=_plain), *own[2:]] if _is_symmetric_pair(example) else own

    return _digests(map(texts, examples))


def groups(examples: Sequence[Any]) -> np.ndarray:
    """Returns a number for each example, which is equal for those that have the same passage or first text.

    An example may name that text as `shared_text`. Symmetric pairs are grouped by both of their texts.
    A text that a large share of the examples have, such as a fixed question, groups only examples that are equal.
    """
    if any(map(_is_symmetric_pair, examples)):
        groupings = _pair_groupings(examples)
    else:
        by_text = _digests([getattr(example, "shared_text", None) or main_text(example)] for example in examples)
        _, group, sizes = np.unique(by_text, return_inverse=True, return_counts=True)
        groupings = [(by_text, sizes[group])]
    chosen = digests(examples)
    for numbers, sizes in groupings:
        chosen = np.where(_are_too_large(sizes), chosen, numbers)
    return chosen


def in_large_chain(examples: Sequence[Any]) -> np.ndarray:
    """Marks the symmetric pairs that equal texts link to so many others that `groups` cannot keep them together."""
    if not any(map(_is_symmetric_pair, examples)):
        return np.zeros(len(examples), bool)
    return _are_too_large(_pair_groupings(examples)[-1][1])


def _are_too_large(sizes: np.ndarray) -> np.ndarray:
    """`sizes` has the size of each example's group."""
    return sizes > max(_MAX_GROUP_SHARE * len(sizes), 1)


def _pair_groupings(pairs: Sequence[Any]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns three ever wider groupings, each as the number and the size of every pair's group.

    They are by the pair's rarer text, by its commoner text, and by all the pairs that a chain of equal texts links.
    """
    from scipy import sparse

    both = _digests([text or ""] for pair in pairs for text in (pair.text, pair.text_b))
    texts, ends, uses = np.unique(both, return_inverse=True, return_counts=True)
    first, second = np.sort(ends.reshape(-1, 2)).T  # The order of a pair's texts must not break a tie.
    rarer, commoner = np.where(uses[first] <= uses[second], [first, second], [second, first])
    links = sparse.coo_array((np.ones(len(pairs)), (first, second)), shape=(len(texts), len(texts)))
    _, chain_of_text = sparse.csgraph.connected_components(links, directed=False)
    _, lowest_text = np.unique(chain_of_text, return_index=True)
    chain = chain_of_text[first]
    by_chain = texts[lowest_text[chain]], np.bincount(chain)[chain]
    return [(texts[rarer], uses[rarer]), (texts[commoner], uses[commoner]), by_chain]


def _is_symmetric_pair(example: Any) -> bool:
    return getattr(example, "is_symmetric", False) and bool(example.text_b)


def _plain(text: str) -> str:
    return "".join(text.split()).lower()


def _digests(examples: Iterable[Sequence[str]]) -> np.ndarray:
    def digest(texts: Sequence[str]) -> bytes:
        content = "\t".join(map(_plain, texts)).encode(errors="surrogatepass")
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

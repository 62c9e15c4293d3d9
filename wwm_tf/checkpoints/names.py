"""Converts between Google's tensor names and PyTorch's."""

import functools
import re
from collections.abc import Collection

import numpy as np

from wwm_tf.checkpoints.heads import head_types
from wwm_tf.modeling.variant import variant_types

# The first ending that fits is swapped. Otherwise the names differ only in their separators.
_ENDINGS = (
    ("cls/predictions/output_bias", "cls/predictions/bias"),
    ("cls/seq_relationship/output_weights", "cls/seq_relationship/weight"),
    ("cls/seq_relationship/output_bias", "cls/seq_relationship/bias"),
    ("LayerNorm/gamma", "LayerNorm/weight"),
    ("LayerNorm/beta", "LayerNorm/bias"),
    ("_embeddings", "_embeddings/weight"),
    ("/kernel", "/weight"),
)

# PyTorch's decoder is a second name for these tensors.
_TIED = {
    "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
    "cls.predictions.decoder.bias": "cls.predictions.bias",
}

# A checkpoint may lack any of these parts as a whole. Each is the prefix (scope) of its tensors' names.
POOLER, MASKED_LM, NEXT_SENTENCE = "bert/pooler/", "cls/predictions/", "cls/seq_relationship/"
PROJECTIONS = "distillation/"  # A narrow student needs these only in order to resume, like the optimizer's state.
_OPTIMIZER_STATE = re.compile(r"global_step|log2_loss_scale|beta[12]_power|.*/(adam_[mv]|lamb_[mv]|Adam(_1)?)")


def pretraining_heads() -> dict[str, str]:
    """Returns the name in messages of each part that a pre-trained model may lack, by its scope."""
    own = {POOLER: "pooler", MASKED_LM: "masked-LM head", NEXT_SENTENCE: "next-sentence head"}
    return own | {scope: name for kind in variant_types() for scope, name in kind.head_scopes.items()}


def heads() -> dict[str, str]:
    """Returns the `pretraining_heads`, together with the parts of every task's head, and a student's projections."""
    of_tasks = {scope: name for kind in head_types() for scope, name in kind.scopes.items()}
    return pretraining_heads() | of_tasks | {PROJECTIONS: "projection to the teacher's width"}


def fine_tuned() -> tuple[str, ...]:
    """Returns the scopes of every task's head."""
    return tuple(scope for kind in head_types() for scope in kind.scopes)


def tied() -> dict[str, str]:
    return _TIED | {alias: name for kind in variant_types() for alias, name in kind.tied_tensors.items()}


def without_optimizer_state(stored: Collection[str]) -> list[str]:
    """Returns the other names. Any TF1 optimizer names its state after the variable, as in kernel/BERTAdam."""
    slots = {name for name in stored for slash in re.finditer("/", name) if name[: slash.start()] in stored}
    kept = (name for name in stored if not (_OPTIMIZER_STATE.fullmatch(name) or name in slots))
    return [name for name in kept if not name.startswith(PROJECTIONS)]


def to_pytorch(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    """Returns PyTorch's name and tensor. Google's kernels are [in, out], and PyTorch's are [out, in]."""
    if name in _head_names():
        return _head_names()[name], tensor
    if name.endswith("/kernel"):
        tensor = np.ascontiguousarray(tensor.T)
    name = _swap_ending(name, _endings())
    return re.sub(r"layer_(\d+)", r"layer.\1", name).replace("/", "."), tensor


def to_google(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    for ours, theirs in _head_names().items():
        if name == theirs:
            return ours, tensor
    name = re.sub(r"layer\.(\d+)", r"layer_\1", name).replace(".", "/")
    name = _swap_ending(name, tuple((theirs, ours) for ours, theirs in _endings()))
    return name, tensor.T if name.endswith("/kernel") else tensor


@functools.cache
def _head_names() -> dict[str, str]:
    return {ours: theirs for kind in head_types() for ours, theirs in kind.pytorch_names.items()}


@functools.cache
def _endings() -> tuple[tuple[str, str], ...]:
    return (*(pair for kind in variant_types() for pair in kind.pytorch_endings), *_ENDINGS)


def _swap_ending(name: str, endings: tuple[tuple[str, str], ...]) -> str:
    return next((name.removesuffix(old) + new for old, new in endings if name.endswith(old)), name)

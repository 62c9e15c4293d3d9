"""The options for loading, using and saving a model."""

import dataclasses

from wwm_tf import catalog
from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.options import REQUIRED, option

PLAIN_METHODS = {"embed": "embedding", "fill_mask": "masks", "similarity": "similarity"}  # With their results' keys.
_HEAD_METHODS = [task.method for task in catalog.tasks().values() if task.method not in PLAIN_METHODS]
METHODS = (*_HEAD_METHODS, *PLAIN_METHODS)  # In order of preference.
EXPORTS = ("saved_model", "quantized", "onnx")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadOptions(ModelFiles):
    max_seq_length: int | None = option(
        None, "The most tokens in one input. By default, the length that the head was trained with, or 512.", least=5
    )
    precision: str = option("float32", "The precision of the matrix products.", choices=PRECISIONS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MethodOptions:
    pooling: str | None = option(
        None,
        "How token vectors are pooled. By default as an embedding model says, or else by the mean.",
        choices=["mean", "cls"],
    )
    normalize: bool | None = option(
        None, "Whether vectors are scaled to length 1. By default they are if the model was trained or saved that way."
    )
    top_k: int = option(5, "How many candidates fill_mask gives for each [MASK].", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictionOptions(MethodOptions, LoadOptions):
    model: str = option(REQUIRED, f"{MODEL_HELP} Or a quantised export.", positional=True)
    task: str | None = option(None, "By default that of the model's head, or else embed.", choices=METHODS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SaveOptions:
    output_dir: str = option(REQUIRED, "The folder to write.")
    format: str = option("tensorflow", "The format.", choices=["tensorflow", "pytorch", *EXPORTS])

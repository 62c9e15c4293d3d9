"""The options for loading, using and saving a model."""

import dataclasses

from wwm_tf.checkpoints.options import ModelFiles
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.options import REQUIRED, option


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
class SaveOptions:
    output_dir: str = option(REQUIRED, "The folder to write.")
    format: str = option("tensorflow", "The format.", choices=["tensorflow", "pytorch", "saved_model", "quantized"])

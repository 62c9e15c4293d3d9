"""What a model can be asked to do, and how each request is encoded and decoded. Needs only NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wwm_tf import catalog
from wwm_tf.checkpoints.description import Description
from wwm_tf.serving.embedding import Embedder
from wwm_tf.serving.fill_mask import MaskFiller
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.task import Task

_USUAL_LENGTH = 512


class Methods:
    def __init__(
        self, description: Description, max_seq_length: int | None, read_weight: Callable[[str], np.ndarray]
    ) -> None:
        config, settings = description.config, description.settings
        config.check_length(max_seq_length or 0, "max_seq_length")
        # A head or a pooling keeps to the length that it was trained with.
        pooled_length = settings.pooling.max_length if settings.pooling else None
        trained_length = settings.max_seq_length if settings.head else pooled_length
        self.length = max_seq_length or trained_length or min(_USUAL_LENGTH, config.max_position_embeddings)
        self.description = description.with_settings(max_seq_length=self.length, do_lower_case=description.lower_cases)
        self.task: Task | None = catalog.task_of(settings.head) if settings.head else None
        self.names = [self.task.method if self.task else "fill_mask", *(["embed"] if config.is_bert else [])]
        self.read_weight = read_weight

    @functools.cached_property
    def processor(self) -> Processor[Any, Any, Any]:
        assert self.task
        return self.task.processor(self.description, self.read_weight)

    @functools.cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.description, self.length)

    @functools.cached_property
    def mask_filler(self) -> MaskFiller:
        return MaskFiller(self.description)

    def input_features(self, name: str) -> list[str]:
        """Returns the features that a method's computation reads. Each is int32, [batch, some length]."""
        if name == "fill_mask":
            return [*self.description.input_features, "masked_lm_positions"]
        return self.description.input_features if name == "embed" else self.processor.input_features

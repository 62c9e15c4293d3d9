"""What a model can be asked to do, and how each request is encoded and decoded. Needs only NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wwm_tf import catalog
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.runtime.rows import Rows
from wwm_tf.serving.embedding import Embedder
from wwm_tf.serving.fill_mask import MaskFiller
from wwm_tf.serving.texts import Texts, paired
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.task import Task
from wwm_tf.text import inputs
from wwm_tf.text.tokenizer import Tokenizer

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
        self.names = [self.task.method if self.task else "fill_mask"]
        self.names += ["embed"] if config.is_bert and "embed" not in self.names else []
        self.read_weight = read_weight

    @functools.cached_property
    def processor(self) -> Processor[Any, Any, Any]:
        assert self.task
        return self.task.processor(self.description, self.read_weight)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self.description.tokenizer()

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

    def batch(self, texts: Texts, second_texts: Texts | None, truncate: bool) -> dict[str, np.ndarray]:
        """Returns one padded row for each text or pair, as `Model.inputs` describes."""
        pairs, features = paired(texts, "" if second_texts is None else second_texts), self.description.input_features
        if not pairs:
            raise UserError("Pass at least one text.")
        advice = "Pass truncate=True to cut it."
        if second_texts is not None:
            self.description.check_takes_pairs()
        if second_texts is None and self.task and self.processor.input_features != features:  # As a tagger's are.
            rows, _ = self.processor.encode([self.processor.example(text) for text, _ in pairs])
            features, advice = self.processor.input_features, "Split it into sentences."
        elif second_texts is not None or truncate:
            rule = getattr(self.description.settings.head, "pair_truncation", None)
            fitted = inputs.fitted_pairs(self.tokenizer, pairs, self.length, rule)
            rows = Rows(row for row, was_cut in fitted if truncate or not was_cut)
        else:
            rows, _ = self.embedder.encode([text for text, _ in pairs])
        if len(rows) != len(pairs):
            raise UserError(f"A text is too long: a row has room for {self.length - 2} tokens. {advice}")
        return {name: array for name, array in rows.batch().items() if name in features}

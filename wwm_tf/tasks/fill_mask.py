"""Predicts the tokens behind each [MASK] of a text."""

import re

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import loading, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.errors import UserError
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text.vocabulary import CLS, MASK, SEP

Candidate = tuple[str, float]  # A token and its probability.


class MaskFiller:
    def __init__(self, weights: Weights, description: Description) -> None:
        self._config = description.config
        self._tokenizer = description.tokenizer()
        self._model = BertPretrainer(description.config)
        loaded = loading.load(self._model, loading.read_tensors(weights), description.name, [names.MASKED_LM])
        if loaded.has_untrained_masked_lm_head:
            raise UserError(
                f"{description.name}: its masked-LM head is untrained, so its answers would be noise. "
                "Train it with run_pretraining.py first."
            )

    def encode(self, text: str) -> list[int]:
        """Here, unlike in a corpus, [MASK] is the mask token."""
        special = self._tokenizer.vocabulary.ids
        ids = [special[CLS]]
        for part in re.split(re.escape(MASK), text, flags=re.IGNORECASE):
            ids += [*self._tokenizer.tokenize(part).ids.tolist(), special[MASK]]
        return [*ids[:-1], special[SEP]]

    def fill(self, text: str, top_k: int = 5) -> list[list[Candidate]]:
        """For each [MASK] in turn, its best candidates."""
        vocabulary = self._tokenizer.vocabulary
        ids = np.array([self.encode(text)], np.int32)
        self._config.check_length(ids.shape[1], "The text")
        positions = np.flatnonzero(ids == vocabulary.ids[MASK]).astype(np.int32)[None]
        inputs = {
            "input_ids": ids,
            "input_mask": np.ones_like(ids),
            "segment_ids": np.zeros_like(ids),
            "masked_lm_positions": positions,
            "masked_lm_weights": np.ones(positions.shape, np.float32),
        }
        logits, _ = self._model(inputs)
        best = tf.math.top_k(tf.nn.softmax(logits[: positions.size]), min(top_k, self._config.vocab_size))
        return [
            list(zip(map(vocabulary.token, tokens), probabilities, strict=True))
            for tokens, probabilities in zip(best.indices.numpy().tolist(), best.values.numpy().tolist(), strict=True)
        ]

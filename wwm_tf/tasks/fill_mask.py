"""Predicts the tokens behind each [MASK] of a text."""

import re

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import loading, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.locations import Weights
from wwm_tf.errors import UserError
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text import inputs
from wwm_tf.text.vocabulary import MASK

_STAND_IN = "\u2e2e"  # A rare punctuation mark: always one token, part of no word, and silent.

Candidate = tuple[str, float]  # A token and its probability.


class MaskFiller:
    def __init__(self, weights: Weights, description: Description) -> None:
        self._config = description.config
        # Nobody can tell where the hidden words end, and MarkBERT is trained on text without markers too.
        self._tokenizer = description.with_settings(markers=None).tokenizer()
        self._model = BertPretrainer(description.config)
        loaded = loading.load(self._model, loading.read_tensors(weights), description.name, [names.MASKED_LM])
        if loaded.has_untrained_masked_lm_head:
            raise UserError(
                f"{description.name}: its masked-LM head is untrained, so its answers would be noise. "
                "Train it with run_pretraining.py first."
            )

    def encode(self, text: str) -> dict[str, np.ndarray]:
        """Here, unlike in a corpus, [MASK] is the mask token."""
        vocabulary, parts = self._tokenizer.vocabulary, re.split(re.escape(MASK), text, flags=re.IGNORECASE)
        tokens = self._tokenizer.tokenize(_STAND_IN.join(parts))
        places = np.cumsum([len(part) + 1 for part in parts[:-1]]) - 1
        tokens.ids[np.isin(tokens.spans[:, 0], places)] = vocabulary.ids[MASK]
        return inputs.joined(vocabulary, tokens)

    def fill(self, text: str, top_k: int = 5) -> list[list[Candidate]]:
        """For each [MASK] in turn, its best candidates."""
        vocabulary = self._tokenizer.vocabulary
        batch = {name: feature[None].astype(np.int32) for name, feature in self.encode(text).items()}
        self._config.check_length(batch["input_ids"].shape[1], "The text")
        positions = np.flatnonzero(batch["input_ids"] == vocabulary.ids[MASK]).astype(np.int32)[None]
        batch |= {
            "input_mask": np.ones_like(batch["input_ids"]),
            "masked_lm_positions": positions,
            "masked_lm_weights": np.ones(positions.shape, np.float32),
        }
        logits = self._model(batch)["masked_lm"][: positions.size]
        best = tf.math.top_k(tf.nn.softmax(logits), min(top_k, self._config.total_vocab_size))
        return [
            list(zip(map(vocabulary.token, tokens), probabilities, strict=True))
            for tokens, probabilities in zip(best.indices.numpy().tolist(), best.values.numpy().tolist(), strict=True)
        ]

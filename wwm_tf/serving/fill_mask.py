"""Predicts the tokens behind each [MASK] of a text."""

from collections.abc import Iterable, Sequence

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.results import Candidate
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.text import inputs, masks
from wwm_tf.text.vocabulary import MASK

_STAND_IN = "\u2e2e"  # This rare punctuation mark is always one token, is part of no word, and has no reading.


class MaskFiller:
    def __init__(self, description: Description) -> None:
        self._config = description.config
        # It is not known where the masked words end, so the text gets no inserted tokens.
        self._tokenizer = description.with_settings(variants=()).tokenizer()

    def row(self, text: str) -> dict[str, np.ndarray]:
        vocabulary, parts = self._tokenizer.vocabulary, masks.parts_around(text)
        tokens = self._tokenizer.tokenize(_STAND_IN.join(parts))
        self._config.check_length(len(tokens) + 2, f"The text that starts {text[:20]!r}")
        is_masked = np.isin(tokens.spans[:, 0], np.cumsum([len(part) + 1 for part in parts[:-1]]) - 1)
        tokens.ids[is_masked] = vocabulary.ids[MASK]
        return inputs.joined(vocabulary, tokens) | {"masked_lm_positions": np.flatnonzero(is_masked) + 1}

    def encode(self, texts: Sequence[str]) -> tuple[Rows, list[int]]:
        """Returns the rows, and the number of masks in each."""
        rows = list(map(self.row, texts))
        return Rows(rows), [len(row["masked_lm_positions"]) for row in rows]

    def decode(
        self, counts: Sequence[int], outputs: Iterable[tuple[int, Outputs]], top_k: int
    ) -> list[list[list[Candidate]]]:
        """Returns the best candidates for each mask of each text."""
        found = {
            row: [self._best(mask, top_k) for mask in output["probabilities"][: counts[row]]] for row, output in outputs
        }
        return [found[row] for row in range(len(counts))]

    def _best(self, probabilities: np.ndarray, top_k: int) -> list[Candidate]:
        leading = np.argpartition(-probabilities, min(top_k, len(probabilities)) - 1)[:top_k]
        ordered = leading[np.argsort(-probabilities[leading], kind="stable")].tolist()
        return [Candidate(self._tokenizer.vocabulary.token(token), float(probabilities[token])) for token in ordered]

"""Computes one vector for each text. A long text is read in pieces, unless the model has its own pooling."""

from collections.abc import Iterable, Sequence

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.sentence_pooling import of_unit_length
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.text import inputs


class Embedder:
    def __init__(self, description: Description, length: int) -> None:
        self._tokenizer, self._room = description.tokenizer(), length - 2
        self._name, self._pooling = description.name, description.settings.pooling
        self._size = description.config.hidden_size

    def encode(self, texts: Sequence[str]) -> tuple[Rows, np.ndarray]:
        """Returns the rows, and for each row the index of its text and the number of tokens in its mean."""
        rows, owners = [], []
        prompt = self._pooling.prompt if self._pooling else ""
        for number, tokens in enumerate(self._tokenizer.tokenize_each(prompt + text for text in texts)):
            if self._pooling:
                tokens = inputs.truncated(self._tokenizer.vocabulary, tokens, self._room)
            for start in inputs.window_starts(len(tokens), self._room, self._room):
                piece = tokens[start : start + self._room]
                rows.append(inputs.joined(self._tokenizer.vocabulary, piece))
                owners.append((number, len(piece.text_places) + 2))
        return Rows(rows), np.array(owners)

    def output_for(self, pooling: str | None) -> str:
        """Returns the name of the output that `pooling` asks for. None asks for the model's own, or else the mean."""
        if pooling or not self._pooling:
            return pooling or "mean"
        self._pooling.check_supported(self._name)
        return self._pooling.mode

    def decode(
        self, owners: np.ndarray, outputs: Iterable[tuple[int, Outputs]], output_name: str, normalize: bool | None
    ) -> np.ndarray:
        """Returns the vectors, [texts, hidden]. The pieces of a long text are averaged by their lengths."""
        texts, sizes = owners.T
        shares = (sizes / np.bincount(texts, sizes)[texts]).astype(np.float32)
        vectors = np.zeros([texts[-1] + 1, self._size], np.float32)
        for row, output in outputs:
            vectors[texts[row]] += shares[row] * output[output_name]
        if normalize is None:
            normalize = bool(self._pooling and self._pooling.normalizes)
        return of_unit_length(vectors) if normalize else vectors

"""Encodes each text as a row of its own, and turns the vectors into cosines and ranks."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.sentence_pooling import of_unit_length
from wwm_tf.runtime.rows import Outputs, Row, Rows
from wwm_tf.tasks.embedding import retrieval
from wwm_tf.tasks.embedding.head import EmbeddingHead
from wwm_tf.tasks.embedding.metrics import Comparison
from wwm_tf.tasks.embedding.pairs import Pair
from wwm_tf.tasks.processor import Decoder, Processor
from wwm_tf.text import inputs

_TEXTS_AT_ONCE = 4096


class EmbeddingProcessor(Processor[Pair, Comparison, EmbeddingHead]):
    compares_examples, takes_pairs, result_keys = True, None, ("similarity",)

    def example(self, text: str, second_text: str = "") -> Pair:
        return Pair(text, second_text or None)

    def result(self, example: Pair, prediction: Comparison) -> Any:
        return prediction.vector if example.text_b is None else prediction.similarity

    def encode(self, examples: Sequence[Pair], for_training: bool = False) -> tuple[Rows, Decoder[Comparison]]:
        if for_training:
            return Rows(self._groups(examples)), lambda outputs: []
        row_numbers: dict[bytes, int] = {}  # A text is computed once, however many pairs it is in.
        places = np.full([len(examples), 3], retrieval.NO_TEXT)  # The rows of the text, text_b and the negative.

        def distinct_rows() -> Iterator[dict[str, Any]]:
            for own, rows in zip(places, self._rows(examples), strict=True):
                for side, row in enumerate(rows):
                    if (key := b"".join(feature.tobytes() for feature in row.values())) not in row_numbers:
                        row_numbers[key] = len(row_numbers)
                        yield row
                    own[side] = row_numbers[key]

        def decode(outputs: Sequence[Outputs]) -> list[Comparison]:
            if examples[0].text_b is None:
                return [Comparison(vector=outputs[row]["embedding"]) for row in places[:, 0]]
            vectors = of_unit_length(np.array([output["embedding"] for output in outputs]))
            matching = [number for number, example in enumerate(examples) if example.is_match]
            ranks = dict(zip(matching, retrieval.ranks(vectors, places[matching]), strict=True))
            return [Comparison(float(vectors[a] @ vectors[b]), ranks.get(n)) for n, (a, b, _) in enumerate(places)]

        return Rows(distinct_rows()), decode

    def _groups(self, examples: Sequence[Pair]) -> Iterator[list[Row]]:
        # Only the order of the scores counts, and float32 could lose it.
        _, grades = np.unique([example.score or 0.0 for example in examples], return_inverse=True)
        for rows, grade in zip(self._rows(examples), grades, strict=True):
            # Equal texts have equal ids. A rare collision only takes one negative out of a batch.
            group: list[Row] = [
                row | {"grade": grade, "text_id": zlib.crc32(row["input_ids"]) >> 1 | 1} for row in rows
            ]
            yield group if len(group) > 1 else group * 2  # For SimCSE, a text is its own match.

    def _rows(self, examples: Sequence[Pair]) -> Iterator[list[dict[str, Any]]]:
        """Yields the rows of each example's texts."""
        prompt, cut = getattr(self.description.settings.pooling, "prompt", ""), 0
        for group in itertools.batched(map(texts_of, examples), _TEXTS_AT_ONCE):
            singles = [(prompt + text, "") for texts in group for text in texts]
            fitted = inputs.fitted_pairs(self.tokenizer, singles, self.max_length)
            for texts in group:
                rows, were_cut = zip(*itertools.islice(fitted, len(texts)), strict=True)
                cut += any(were_cut)
                yield list(rows)
        self.report_truncation(cut, len(examples), examples[0].origin)


def texts_of(example: Pair) -> list[str]:
    others: Iterable[str] = () if example.text_b is None else (example.text_b, *filter(None, [example.negative]))
    return [example.text, *others]

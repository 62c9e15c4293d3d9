"""The base class of the converter's check, which compares a task's results with a pipeline of transformers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.text.tokens import Tokens

# They have digits, Latin words, spaces, curly quotes and traditional characters.
SAMPLE_TEXTS = ("小林2019年在杭州的Blue Lab用GPU训练BERT。", "他說“圖書館很好”，票价是 12.5 元，好吃吗？")
_TOLERANCE = 1e-4


class PipelineCheck:
    """This base class compares no results. Token ids and hidden states are always compared."""

    pipeline = "feature-extraction"  # Or "file.py:Class", for a script in the bundle.
    summary = "token ids and hidden states"
    calls: tuple[dict[str, Any], ...] = ({},)  # The pipeline is called on each input with each of these keywords.

    def __init__(self, description: Description, processor: Any, run: Callable[[Rows], list[Outputs]]) -> None:
        self.description, self.processor, self.run = description, processor, run
        self.length, self._tokenizer = description.settings.max_seq_length or 0, description.tokenizer()

    @classmethod
    def suits(cls, head: Any) -> bool:
        return True

    def inputs(self) -> list[Any]:
        return []

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        """Yields comparisons for one input, all of which must be true. There is a result for each of the `calls`."""
        yield from ()

    def predict(self, text: str, second_text: str = "") -> Any:
        rows, decode = self.processor.encode([self.processor.example(text, second_text)])
        return decode(self.run(rows))[0]

    def tokens(self, text: str) -> Tokens:
        if (head := self.description.settings.head) and head.splits_characters:
            return next(self._tokenizer.tokenize_characters([text]))
        return self._tokenizer.tokenize(text)

    def fitted(self, text: str, spare_tokens: int = 0) -> str:
        """Returns as much of the text as the model reads at once."""
        return text[: self.tokens(text).spans[: self.length - 2 - spare_tokens, 1].max(initial=0)]

    def overlong(self) -> str:
        """Returns a text that has more tokens than the model reads at once."""
        return (text := "".join(SAMPLE_TEXTS)) * (self.length // len(self.tokens(text)) + 1)


def are_close(ours: Any, theirs: Any) -> bool:
    """Compares within a relative tolerance. NaN is not close to any value."""
    return bool(np.abs(np.subtract(ours, theirs)).max() <= _TOLERANCE * max(1.0, np.abs(theirs).max()))

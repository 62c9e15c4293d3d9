"""Puts one text or two into the form that BERT reads: [CLS] first [SEP] second [SEP]."""

from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.text.tokenizer import Tokenizer, Tokens
from wwm_tf.text.vocabulary import CLS, SEP, Vocabulary


def joined(vocabulary: Vocabulary, first: Tokens, second: Tokens | None = None) -> dict[str, np.ndarray]:
    """input_ids and segment_ids, and pinyin_ids if the tokens have sounds."""

    def framed(feature: str, start: int, end: int) -> np.ndarray:
        parts = [[start], getattr(first, feature), [end]]
        return np.concatenate(parts if second is None else [*parts, getattr(second, feature), [end]], dtype=np.int32)

    ids = framed("ids", vocabulary.ids[CLS], vocabulary.ids[SEP])
    row = {"input_ids": ids, "segment_ids": np.arange(len(ids)) > len(first) + 1}
    return row if first.pinyin is None else row | {"pinyin_ids": framed("pinyin", 0, 0)}


def fitted_pairs(
    tokenizer: Tokenizer, pairs: Sequence[Sequence[str]], length: int
) -> Iterator[tuple[dict[str, np.ndarray], bool]]:
    """Each pair joined, and whether it was cut. An empty second text is left out.

    As in Google's code, the end of the longer text goes first.
    """
    firsts, seconds = (tokenizer.tokenize_each([pair[side] for pair in pairs]) for side in (0, 1))
    for first, second in zip(firsts, seconds, strict=True):
        has_second = len(second) > 0
        room = length - 2 - has_second
        kept = first[: max(room - len(second), (room + 1) // 2)]
        row = joined(tokenizer.vocabulary, kept, second[: room - len(kept)] if has_second else None)
        yield row, len(first) + len(second) > room


def window_starts(tokens: int, room: int, stride: int) -> range:
    """Where the windows over a long text begin. Every token is in one, however long the stride."""
    stride = min(stride, room)
    return range(0, max(tokens - room, 0) + stride, stride)

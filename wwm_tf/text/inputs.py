"""Puts one text or two into the form that BERT reads: [CLS] first [SEP] second [SEP]."""

from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.tokens import Tokens
from wwm_tf.text.vocabulary import CLS, SEP, Vocabulary


def joined(vocabulary: Vocabulary, first: Tokens, second: Tokens | None = None) -> dict[str, np.ndarray]:
    """Returns one row: input_ids, segment_ids, and the features that a variant has added to the tokens."""
    texts = [first] if second is None else [first, second]

    def framed(parts: list[np.ndarray], start: int = 0, end: int = 0) -> np.ndarray:
        return np.concatenate([[start], *(item for part in parts for item in (part, [end]))], dtype=np.int32)

    ids = framed([text.ids for text in texts], vocabulary.ids[CLS], vocabulary.ids[SEP])
    row = {"input_ids": ids, "segment_ids": (np.arange(len(ids)) > len(first) + 1) & vocabulary.rules.marks_second_text}
    return row | {name: framed([text.features[name] for text in texts]) for name in first.features}


def fitted_pairs(
    tokenizer: Tokenizer, pairs: Sequence[Sequence[str]], length: int, truncation: str | None = None
) -> Iterator[tuple[dict[str, np.ndarray], bool]]:
    """Yields the row of each pair, and whether it was truncated. An empty second text is left out.

    The longer text is truncated first. If both are truncated and the room is odd, the `truncation` "google" gives
    the last token to the first text. "transformers" gives it to the longer one, or to the second if they are equally
    long. The default is the rule of the program that the tokenizer comes from.
    """
    follows_google = truncation == "google" if truncation else not tokenizer.vocabulary.rules.follows_transformers
    firsts, seconds = (tokenizer.tokenize_each([pair[side] for pair in pairs]) for side in (0, 1))
    for first, second in zip(firsts, seconds, strict=True):
        has_second = len(second) > 0
        room = length - 2 - has_second
        half = (room + (follows_google or len(first) > len(second))) // 2
        kept = truncated(tokenizer.vocabulary, first, max(room - len(second), half))
        kept_second = truncated(tokenizer.vocabulary, second, room - len(kept)) if has_second else None
        yield joined(tokenizer.vocabulary, kept, kept_second), len(first) + len(second) > room


def truncated(vocabulary: Vocabulary, tokens: Tokens, room: int) -> Tokens:
    return tokens[max(len(tokens) - room, 0) :] if vocabulary.rules.truncates_left else tokens[:room]


def window_starts(tokens: int, room: int, stride: int) -> range:
    """Returns where the windows over a long text begin. Every token is in a window, however long the stride is."""
    stride = min(stride, room)
    return range(0, max(tokens - room, 0) + stride, stride)

"""Turns a stream of lines into blocks of tokens, and records where words, sentences and documents begin."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from wwm_tf.readers.corpus import END_OF_DOCUMENT
from wwm_tf.text import segmenters
from wwm_tf.text.matcher import ranges
from wwm_tf.text.sentences import sentence_starts
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.tokens import Annotator
from wwm_tf.text.user_dict import UserDict
from wwm_tf.text.vocabulary import Vocabulary

BLOCK_CHARACTERS = 200_000  # A block ends with the first document past this size, or at twice this size.

# A token's code has its id in the high bits. The low bits hold its level: the largest unit that begins at the token.
INSIDE_WORD, WORD, SENTENCE, DOCUMENT = range(4)
LEVEL_BITS = 2
USER_WORDS = "user_words"


def ids_of(codes: np.ndarray) -> np.ndarray:
    return codes >> LEVEL_BITS


def levels_of(codes: np.ndarray) -> np.ndarray:
    return codes & ((1 << LEVEL_BITS) - 1)


@dataclasses.dataclass(frozen=True)
class TextSettings:
    vocabulary: Vocabulary
    do_lower_case: bool
    segmenter: str | None  # With None, every token is a word of its own.
    ltp_model_file: str | None = None
    # These take the vocabulary and do_lower_case, and build an annotator in the process that uses it.
    annotators: tuple[Callable[[Vocabulary, bool], Annotator | None], ...] = ()
    user_dict: UserDict | None = None


@dataclasses.dataclass(frozen=True)
class TextBlock:
    text: str
    document_starts: list[int]  # It is empty if the whole block continues the previous document.


def text_blocks(lines: Iterable[str]) -> Iterator[TextBlock]:
    parts: list[str] = []
    starts: list[int] = []
    size, is_new_document = 0, True
    for line in lines:
        if line == END_OF_DOCUMENT:
            is_new_document = True
            continue
        for part in [line] if len(line) <= BLOCK_CHARACTERS else _cut_long_line(line):
            if size >= BLOCK_CHARACTERS * (1 if is_new_document else 2):
                yield TextBlock("\n".join(parts), starts)
                parts, starts, size = [], [], 0
            if is_new_document:
                starts.append(size)
            parts.append(part)
            size, is_new_document = size + len(part) + 1, False
    if parts:
        yield TextBlock("\n".join(parts), starts)


def _cut_long_line(line: str) -> Iterator[str]:
    start = 0
    while start < len(line):
        part = line[start : start + BLOCK_CHARACTERS]
        if len(part) == BLOCK_CHARACTERS:
            ends = sentence_starts(part)
            part = part[: ends[-1] if ends.size else part.rfind(" ") + 1 or None]
        yield part
        start += len(part)


def code_tokens(settings: TextSettings, block: TextBlock) -> dict[str, np.ndarray]:
    """Returns the block's "codes", and the features that variants add. Each is [tokens].

    With a user's dictionary, the result also has USER_WORDS: the index of the word of each match.
    """
    tokenizer, segmenter = _load(settings)
    tokens = tokenizer.tokenize(block.text)
    # Words are matched to tokens by character offset, because a segmenter may drop spaces that the tokenizer splits
    # on. A boundary inside a token moves to the next token, and no word begins at a ## piece.
    heads = np.flatnonzero(~tokens.is_suffix)
    head_offsets = np.zeros(len(block.text) + 1, np.int32)
    head_offsets[tokens.spans[heads, 0] + 1] = 1
    token_at = np.append(heads, len(tokens.ids))[np.cumsum(head_offsets)]  # [characters + 1]

    levels = np.full(len(tokens.ids) + 1, INSIDE_WORD if segmenter else WORD, np.int32)
    if tokens.begins_word is not None:
        levels[:-1] = np.where(tokens.begins_word, WORD, INSIDE_WORD)
    elif segmenter:
        levels[token_at[segmenters.word_starts(block.text, segmenter)]] = WORD
    levels[token_at[sentence_starts(block.text)]] = SENTENCE
    matched = {}
    if settings.user_dict:
        matched[USER_WORDS], starts, ends = settings.user_dict.find(block.text).T
        if tokens.begins_word is None:
            edges = token_at[np.append(starts, ends)]
            levels[edges] = np.maximum(levels[edges], WORD)
        # All the tokens that a match touches are one word, even if one of them reaches beyond the match.
        seconds = np.add(tokens.spans[:, 1].searchsorted(starts, side="right"), 1)
        levels[ranges(seconds, np.maximum(tokens.spans[:, 0].searchsorted(ends) - seconds, 0))] = INSIDE_WORD
    levels[token_at[[0, *block.document_starts]]] = DOCUMENT
    return {"codes": tokens.ids << LEVEL_BITS | levels[:-1], **tokens.features, **matched}


@functools.lru_cache(maxsize=1)  # Each process loads them only once.
def _load(settings: TextSettings) -> tuple[Tokenizer, segmenters.Segmenter | None]:
    segmenter = segmenters.load(settings.segmenter, settings.ltp_model_file) if settings.segmenter else None
    annotators = (build(settings.vocabulary, settings.do_lower_case) for build in settings.annotators)
    return Tokenizer(settings.vocabulary, settings.do_lower_case, annotators), segmenter

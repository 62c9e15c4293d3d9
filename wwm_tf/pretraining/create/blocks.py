"""Turns a stream of lines into blocks of tokens, each token marked with what begins at it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from wwm_tf.readers.corpus import END_OF_DOCUMENT
from wwm_tf.text import segmenters
from wwm_tf.text.markers import Markers
from wwm_tf.text.sentences import sentence_starts
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.variant_tokenizer import VariantTokenizer
from wwm_tf.text.vocabulary import Vocabulary

BLOCK_CHARACTERS = 200_000  # A block ends with the first document past this size, or at twice this size.

# A marked token is its id shifted left, over one of these levels. Each implies those below it.
INSIDE_WORD, WORD, SENTENCE, DOCUMENT = range(4)
LEVEL_BITS = 2
_SOUND_SHIFT = 32  # With pinyin a token takes 64 bits. The upper half is its syllable, over one bit for its phrase.


def ids_of(marked: np.ndarray) -> np.ndarray:
    return marked.astype(np.int32, copy=False) >> LEVEL_BITS


def sounds_of(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each token's syllable, and whether it continues a phrase."""
    sounds = (marked >> _SOUND_SHIFT).astype(np.int32)
    return sounds >> 1, sounds & 1


def levels_of(marked: np.ndarray) -> np.ndarray:
    return marked & ((1 << LEVEL_BITS) - 1)


@dataclasses.dataclass(frozen=True)
class TextSettings:
    vocabulary: Vocabulary
    do_lower_case: bool
    segmenter: str | None  # None makes every token a word of its own.
    ltp_model_file: str | None = None
    markers: Markers | None = None
    reads_pinyin: bool = False
    joins_words: bool = False


@dataclasses.dataclass(frozen=True)
class TextBlock:
    text: str
    document_starts: list[int]  # Empty if the whole block goes on with the document before it.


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


def mark_tokens(settings: TextSettings, block: TextBlock) -> np.ndarray:
    """The block's marked tokens."""
    tokenizer, segmenter = _load(settings)
    tokens = tokenizer.tokenize(block.text)
    # Offsets, not strings: a segmenter may drop spaces that the tokenizer splits on. A boundary inside a
    # token moves to the next token, and no word begins at a ## piece.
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
    levels[token_at[[0, *block.document_starts]]] = DOCUMENT
    marked = tokens.ids << LEVEL_BITS | levels[:-1]
    if tokens.pinyin is None or tokens.continues_phrase is None:
        return marked
    return (tokens.pinyin.astype(np.int64) << 1 | tokens.continues_phrase) << _SOUND_SHIFT | marked


@functools.lru_cache(maxsize=1)
def _load(settings: TextSettings) -> tuple[Tokenizer, segmenters.Segmenter | None]:
    """Once in each process."""
    segmenter = segmenters.load(settings.segmenter, settings.ltp_model_file) if settings.segmenter else None
    variant = (settings.markers, settings.reads_pinyin, settings.joins_words)
    return VariantTokenizer(settings.vocabulary, settings.do_lower_case, *variant), segmenter

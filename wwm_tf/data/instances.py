"""Decides which stretches of the corpus make up each pre-training example.

This is Google's procedure with two changes. What does not fit an example starts the next one, where Google
throws it away. And examples end between words, so that no word is masked in part.
"""

import bisect
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.data import blocks

# Positions are those of the token store. Without next-sentence pairs, segment B is empty.
INSTANCE = np.dtype([("starts", np.int64, 2), ("lengths", np.int16, 2), ("is_random", bool)])

_SHORTEST_TAIL = 8  # Rather than leave fewer tokens of a document, an example leaves their whole sentence.
_PARTNER_TRIES = 10


@dataclasses.dataclass(frozen=True)
class InstanceSettings:
    max_seq_length: int
    next_sentence: bool
    short_seq_prob: float

    @property
    def text_tokens(self) -> int:
        """The room that [CLS] and [SEP] leave."""
        return self.max_seq_length - (3 if self.next_sentence else 2)


@dataclasses.dataclass(frozen=True)
class Outline:
    """The shape of some text, as sorted positions in the token store."""

    runs: np.ndarray  # [runs, 2]: documents, or the parts of them that holding out leaves
    documents: np.ndarray  # Where each document starts,
    sentences: np.ndarray  # each sentence of the runs,
    words: np.ndarray  # and each word, with the end of the text as a last entry.

    @classmethod
    def of(cls, block: np.ndarray, is_included: np.ndarray, offset: int) -> "Outline":
        levels = blocks.levels_of(block)
        words = np.flatnonzero(levels >= blocks.WORD)
        sentences = np.flatnonzero(levels >= blocks.SENTENCE)
        is_document = levels[sentences] == blocks.DOCUMENT
        cuts = sentences[is_document | np.diff(is_included[sentences], prepend=False)]
        runs = np.stack([cuts, np.append(cuts[1:], len(block))], axis=1)
        return cls(
            runs=runs[is_included[cuts]] + offset,
            documents=sentences[is_document] + offset,
            sentences=sentences[is_included[sentences]] + offset,
            words=np.append(words, len(block)) + offset,
        )

    @classmethod
    def join(cls, outlines: Sequence["Outline"]) -> "Outline":
        """The outlines must come in the order of the store."""
        columns = ([getattr(outline, field.name) for outline in outlines] for field in dataclasses.fields(cls))
        return cls(*map(np.concatenate, columns))


def make_instances(
    text: Outline, partners: Outline, settings: InstanceSettings, copies: int, random: np.random.Generator
) -> np.ndarray:
    """Covers every token of `text` `copies` times. Random second segments come from `partners`."""
    rows = np.array(list(_cut(text, settings, copies, random)), np.int64).reshape(-1, 5)
    start, split, stop, room, is_random = rows.T
    instances = np.zeros(len(rows), INSTANCE)
    instances["starts"] = np.stack([start, split], axis=1)
    instances["lengths"] = np.stack([split - start, stop - split], axis=1)
    instances["is_random"] = is_random
    if (chosen := np.flatnonzero(is_random)).size:
        instances["starts"][chosen, 1], instances["lengths"][chosen, 1] = _random_segments(
            start[chosen], split[chosen], room[chosen], partners, settings.text_tokens, random
        )
    return instances


def _draws(settings: InstanceSettings, random: np.random.Generator) -> Iterator[tuple[int, float, bool]]:
    """For each example, its room, where it is split, and a coin. Drawn in bulk for speed."""
    most = settings.text_tokens
    while True:
        short, where, coins = random.random((3, 1024))
        rooms = np.where(short < settings.short_seq_prob, random.integers(2, most + 1, len(short)), most)
        yield from zip(rooms.tolist(), where.tolist(), (coins < 0.5).tolist(), strict=True)


def _cut(
    text: Outline, settings: InstanceSettings, copies: int, random: np.random.Generator
) -> Iterator[tuple[int, int, int, int, bool]]:
    """Yields the start of A, its end, the end of the text that follows it, the room, and whether B is random."""
    sentences, words = text.sentences.tolist(), text.words.tolist()
    draws = _draws(settings, random)
    longest_word = settings.text_tokens - settings.next_sentence
    random_surplus = 0
    for start, end in text.runs.tolist() * copies:
        while start < end:
            room, where, coin = next(draws)
            stop = end if end - start <= room else words[bisect.bisect_right(words, start + room) - 1]
            if stop <= start:  # The next word alone is longer than the room.
                stop = min(words[bisect.bisect_right(words, start)], start + longest_word)
            first, last = bisect.bisect_right(sentences, start), bisect.bisect_left(sentences, stop)
            if 0 < end - stop < _SHORTEST_TAIL and first < last:
                last -= 1
                stop = sentences[last]
            if not settings.next_sentence:
                yield start, stop, stop, room, False
                start = stop
                continue

            cuts = sentences
            if first == last and stop - start > room // 2:  # One long sentence is split between words.
                cuts, first, last = words, bisect.bisect_right(words, start), bisect.bisect_left(words, stop)
            if first < last:
                split = cuts[first + int(where * (last - first))]
                is_random = coin and random_surplus <= 0  # Makes up for the pairs that had no choice.
            else:
                split, is_random = min(stop, start + longest_word), True
            yield start, split, stop, room, is_random
            random_surplus += 1 if is_random else -1
            start = split if is_random else stop


def _random_segments(
    a_start: np.ndarray,
    a_end: np.ndarray,
    room: np.ndarray,
    partners: Outline,
    text_tokens: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The start and length of a segment B for each A: from another document if one turns up, else from afar."""
    a_length = a_end - a_start
    a_document = np.searchsorted(partners.documents, a_start, side="right")
    sentences, words = partners.sentences, partners.words
    first_word_ends = words[np.searchsorted(words, sentences, side="right")]
    run_ends = partners.runs[np.searchsorted(partners.runs[:, 0], sentences, side="right") - 1, 1]
    documents = np.searchsorted(partners.documents, sentences, side="right")

    tries = random.integers(len(sentences), size=(_PARTNER_TRIES, len(a_start)))
    starts = sentences[tries]
    is_other_document = documents[tries] != a_document
    is_apart = (starts > a_end) | (np.minimum(starts + room - a_length, run_ends[tries]) <= a_start)
    first_word_fits = first_word_ends[tries] - starts <= text_tokens - a_length
    merit = (starts != a_end) * (1 + 4 * is_apart + 2 * is_other_document + first_word_fits)
    chosen = tries[merit.argmax(axis=0), np.arange(len(a_start))]
    # In a corpus of a sentence or two every try may be the true continuation. The sentence before it is not.
    chosen -= sentences[chosen] == a_end

    start = sentences[chosen]
    stop = np.minimum(start + room - a_length, run_ends[chosen])
    stop = np.maximum(words[np.searchsorted(words, stop.clip(start), side="right") - 1], first_word_ends[chosen])
    return start, np.minimum(stop - start, text_tokens - a_length)

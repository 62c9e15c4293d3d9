"""Decides which ranges of the corpus make up each pre-training example.

This is Google's procedure with two changes. Text that does not fit an example starts the next one, whereas Google
discards it. And examples end between words, so that no word is masked in part.
"""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from wwm_tf.pretraining.create import blocks

# The positions of segments A and B in the token store. Without next-sentence pairs, B is empty.
# "is_random" is the pair's label. In the task of sentence order, it says that the two segments are swapped.
INSTANCE = np.dtype([("starts", np.int64, 2), ("lengths", np.int16, 2), ("is_random", bool)])

_SHORTEST_TAIL = 8  # If fewer tokens of a document would be left, an example stops before their sentence.
_MAX_RANDOM_SURPLUS = 8  # If random pairs outnumber true ones by more than this, even a short sentence is split.
_RANDOM_TRIES = 10

# The start of A, its end, the end of the true B, the room for both, and whether a random B replaces the true one.
_Cut = tuple[int, int, int, int, bool]


@dataclasses.dataclass(frozen=True)
class Boundaries:
    """Where the units of some text begin, as sorted positions in the token store."""

    spans: np.ndarray  # [spans, 2]. A span is a document, or a part of one if other parts belong to the other split.
    documents: np.ndarray
    sentences: np.ndarray  # Only those inside the spans are listed.
    words: np.ndarray  # The last entry is the end of the text.

    @classmethod
    def of(cls, block: np.ndarray, is_included: np.ndarray, offset: int) -> "Boundaries":
        levels = blocks.levels_of(block)
        words = np.append(np.flatnonzero(levels >= blocks.WORD), len(block))
        sentences = np.flatnonzero(levels >= blocks.SENTENCE)
        is_document = levels[sentences] == blocks.DOCUMENT
        cuts = sentences[is_document | np.diff(is_included[sentences], prepend=False)]
        spans = np.stack([cuts, np.append(cuts[1:], len(block))], axis=1)[is_included[cuts]]
        documents, sentences = sentences[is_document], sentences[is_included[sentences]]
        return cls(spans + offset, documents + offset, sentences + offset, words + offset)

    @classmethod
    def join(cls, parts: Sequence["Boundaries"]) -> "Boundaries":
        """Concatenates the parts, which must come in the order of the store."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclasses.dataclass(frozen=True)
class InstanceSettings:
    max_seq_length: int
    next_sentence: bool
    short_seq_prob: float
    single_sentence_prob: float = 0.0  # It applies only without pairs.
    swaps_segments: bool = False  # B always follows A, and half of the pairs are swapped.

    @property
    def text_tokens(self) -> int:
        """The number of positions that [CLS] and [SEP] leave for text."""
        return self.max_seq_length - (3 if self.next_sentence else 2)


def make_instances(
    text: Boundaries, partners: Boundaries, settings: InstanceSettings, copies: int, random: np.random.Generator
) -> np.ndarray:
    """Returns instances that cover each token of `text` `copies` times. Random segments come from `partners`."""
    cutter = _Cutter(text, settings, random)
    is_ordering = settings.next_sentence and settings.swaps_segments
    cut = cutter.consecutive_pairs if is_ordering else cutter.pairs if settings.next_sentence else cutter.sequences
    start, split, stop, room, is_random = np.array(list(cut(text.spans.tolist() * copies)), np.int64).reshape(-1, 5).T
    instances = np.zeros(len(start), INSTANCE)
    instances["starts"] = np.stack([start, split], axis=1)
    instances["lengths"] = np.stack([split - start, stop - split], axis=1)
    instances["is_random"] = is_random
    chosen = np.flatnonzero(is_random)
    if is_ordering:
        for name in ("starts", "lengths"):
            instances[name][chosen] = instances[name][chosen, ::-1]
    elif chosen.size:
        instances["starts"][chosen, 1], instances["lengths"][chosen, 1] = _random_segments(
            start[chosen], split[chosen], room[chosen], settings.text_tokens, partners, random
        )
    return instances


class _Cutter:
    """Cuts text into examples. Each cut depends on the previous one, so plain lists are faster than arrays."""

    def __init__(self, text: Boundaries, settings: InstanceSettings, random: np.random.Generator) -> None:
        self._sentences: list[int] = text.sentences.tolist()
        self._words: list[int] = text.words.tolist()
        self._most = settings.text_tokens
        self._single_sentence_prob = settings.single_sentence_prob
        self._draws = _draws(settings, random)

    def sequences(self, spans: list[list[int]]) -> Iterator[_Cut]:
        for start, end in spans:
            while start < end:
                room, chance, _ = next(self._draws)
                stop = self._stop(start, end, room)
                if chance < self._single_sentence_prob:
                    stop = _pick_between(self._sentences, start, stop, where=0.0) or stop
                yield start, stop, stop, room, False
                start = stop

    def pairs(self, spans: list[list[int]]) -> Iterator[_Cut]:
        random_surplus = 0
        for start, end in spans:
            while start < end:
                room, where, coin = next(self._draws)
                stop = self._stop(start, end, room)
                split = _pick_between(self._sentences, start, stop, where)
                if split is None and (stop - start > room // 2 or random_surplus > _MAX_RANDOM_SURPLUS):
                    split = _pick_between(self._words, start, stop, where)
                if split is None:  # Nothing follows A, so B must be random, and needs room for one token.
                    split, is_random = min(stop, start + self._most - 1), True
                else:  # These pairs compensate for the forced ones, so that half of all pairs are random.
                    is_random = coin and random_surplus <= 0
                yield start, split, stop, room, is_random
                random_surplus += 1 if is_random else -1
                start = split if is_random else stop

    def consecutive_pairs(self, spans: list[list[int]]) -> Iterator[_Cut]:
        for start, end in spans:
            while start < end:
                room, where, coin = next(self._draws)
                stop = self._stop_between_sentences(start, end, room)
                split = _pick_between(self._sentences, start, stop, where)
                split = split or _pick_between(self._words, start, stop, where)
                yield start, split or stop, stop, room, coin and split is not None  # One word alone has no B.
                start = stop

    def _stop_between_sentences(self, start: int, end: int, room: int) -> int:
        """Prefers two or more whole sentences, because a broken sentence would show which segment comes first."""
        first = bisect_right(self._sentences, start)
        stops = self._sentences[first : bisect_left(self._sentences, min(end, start + self._most + 1))]
        if end - start <= self._most:
            stops.append(end)
        if not stops:
            return self._stop(start, end, self._most)
        count = max(bisect_right(stops, start + room), min(2, len(stops)))
        leaves_one = bisect_left(self._sentences, end) == first + count
        if leaves_one and count > 2:
            return stops[count - 2]
        return stops[-1 if leaves_one else count - 1]

    def _stop(self, start: int, end: int, room: int) -> int:
        """Returns where the text from `start` must stop in order to fit into `room` tokens."""
        if end - start <= room:
            return end
        stop = self._words[bisect_right(self._words, start + room) - 1]
        if stop <= start:  # The next word alone is longer than the room.
            return min(self._words[bisect_right(self._words, start)], start + self._most)
        if end - stop < _SHORTEST_TAIL:
            last_sentence = self._sentences[bisect_right(self._sentences, stop) - 1]
            return last_sentence if last_sentence > start else stop
        return stop


def _pick_between(boundaries: list[int], start: int, stop: int, where: float) -> int | None:
    first, last = bisect_right(boundaries, start), bisect_left(boundaries, stop)
    return boundaries[first + int(where * (last - first))] if first < last else None


def _draws(settings: InstanceSettings, random: np.random.Generator) -> Iterator[tuple[int, float, bool]]:
    """Yields each example's room, a number that decides its split, and a coin flip. Bulk draws are faster."""
    most = settings.text_tokens
    while True:
        short, where, coins = random.random((3, 1024))
        rooms = np.where(short < settings.short_seq_prob, random.integers(2, most + 1, len(short)), most)
        yield from zip(rooms.tolist(), where.tolist(), (coins < 0.5).tolist(), strict=True)


def _random_segments(
    a_start: np.ndarray, a_end: np.ndarray, room: np.ndarray, most: int, text: Boundaries, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each segment A, the start and the length of a random B from `text` that fills its `room`.

    B starts at a sentence and ends between words. It has at least one word, even if that exceeds a short room,
    but A and B together never exceed `most` tokens.
    """
    sentences, words, a_length = text.sentences, text.words, a_end - a_start
    first_word_ends = words[np.searchsorted(words, sentences, side="right")]
    span_ends = text.spans[np.searchsorted(text.spans[:, 0], sentences, side="right") - 1, 1]
    documents = np.searchsorted(text.documents, sentences, side="right")

    tries = random.integers(len(sentences), size=(_RANDOM_TRIES, len(a_start)))
    starts = sentences[tries]
    criteria = (  # The most important one comes first.
        starts != a_end,  # B is not the true continuation,
        (starts > a_end) | (np.minimum(starts + room - a_length, span_ends[tries]) <= a_start),  # does not overlap A,
        documents[tries] != np.searchsorted(text.documents, a_start, side="right"),  # is from another document,
        first_word_ends[tries] - starts <= most - a_length,  # and needs no word to be cut.
    )
    scores = sum(is_met * 2**rank for rank, is_met in enumerate(reversed(criteria)))
    chosen = tries[np.argmax(scores, axis=0), np.arange(len(a_start))]
    # In a corpus of a sentence or two, every try may be the true continuation. The sentence before it is not.
    chosen = np.where(sentences[chosen] == a_end, chosen - 1, chosen)

    start = sentences[chosen]
    limit = np.clip(start + room - a_length, first_word_ends[chosen], span_ends[chosen])
    stop = words[np.searchsorted(words, limit, side="right") - 1]
    return start, np.minimum(stop - start, most - a_length)

"""Decides which stretches of the corpus make up each pre-training example.

This is Google's procedure with two changes. What does not fit an example starts the next one, where Google
throws it away. And examples end between words, so that no word is masked in part.
"""

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from wwm_tf.pretraining.create.boundaries import Boundaries
from wwm_tf.pretraining.create.random_segments import random_segments

# Positions are those of the token store. Without next-sentence pairs, segment B is empty.
INSTANCE = np.dtype([("starts", np.int64, 2), ("lengths", np.int16, 2), ("is_random", bool)])

_SHORTEST_TAIL = 8  # Rather than leave fewer tokens of a document, an example leaves their whole sentence.
_MAX_RANDOM_SURPLUS = 8  # Past this many more random pairs than true ones, even a short sentence is split.

# The start of A, its end, the end of the true B, the room for both, and whether a random B replaces that one.
_Cut = tuple[int, int, int, int, bool]


@dataclasses.dataclass(frozen=True)
class InstanceSettings:
    max_seq_length: int
    next_sentence: bool
    short_seq_prob: float
    single_sentence_prob: float = 0.0  # Only without pairs.

    @property
    def text_tokens(self) -> int:
        """The room that [CLS] and [SEP] leave."""
        return self.max_seq_length - (3 if self.next_sentence else 2)


def make_instances(
    text: Boundaries, partners: Boundaries, settings: InstanceSettings, copies: int, random: np.random.Generator
) -> np.ndarray:
    """Covers every token of `text` `copies` times. Random second segments come from `partners`."""
    cutter = _Cutter(text, settings, random)
    cut = cutter.pairs if settings.next_sentence else cutter.sequences
    start, split, stop, room, is_random = np.array(list(cut(text.runs.tolist() * copies)), np.int64).reshape(-1, 5).T
    instances = np.zeros(len(start), INSTANCE)
    instances["starts"] = np.stack([start, split], axis=1)
    instances["lengths"] = np.stack([split - start, stop - split], axis=1)
    instances["is_random"] = is_random
    if (chosen := np.flatnonzero(is_random)).size:
        instances["starts"][chosen, 1], instances["lengths"][chosen, 1] = random_segments(
            start[chosen], split[chosen], room[chosen], settings.text_tokens, partners, random
        )
    return instances


class _Cutter:
    """Walks through runs of text, an example at a time. Plain lists, because each step needs the last."""

    def __init__(self, text: Boundaries, settings: InstanceSettings, random: np.random.Generator) -> None:
        self._sentences: list[int] = text.sentences.tolist()
        self._words: list[int] = text.words.tolist()
        self._most = settings.text_tokens
        self._single_sentence_prob = settings.single_sentence_prob
        self._draws = _draws(settings, random)

    def sequences(self, runs: list[list[int]]) -> Iterator[_Cut]:
        for start, end in runs:
            while start < end:
                room, chance, _ = next(self._draws)
                stop = self._stop(start, end, room)
                if chance < self._single_sentence_prob:
                    stop = _pick_between(self._sentences, start, stop, where=0.0) or stop
                yield start, stop, stop, room, False
                start = stop

    def pairs(self, runs: list[list[int]]) -> Iterator[_Cut]:
        random_surplus = 0
        for start, end in runs:
            while start < end:
                room, where, coin = next(self._draws)
                stop = self._stop(start, end, room)
                split = _pick_between(self._sentences, start, stop, where)
                if split is None and (stop - start > room // 2 or random_surplus > _MAX_RANDOM_SURPLUS):
                    split = _pick_between(self._words, start, stop, where)
                if split is None:  # Nothing follows A, so B must be random, and needs a token of room.
                    split, is_random = min(stop, start + self._most - 1), True
                else:  # The others make up for those, so that half are random.
                    is_random = coin and random_surplus <= 0
                yield start, split, stop, room, is_random
                random_surplus += 1 if is_random else -1
                start = split if is_random else stop

    def _stop(self, start: int, end: int, room: int) -> int:
        """Where the text from `start` stops, if it is to fit the room."""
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
    """For each example, its room, where it is split, and a coin. Drawn in bulk for speed."""
    most = settings.text_tokens
    while True:
        short, where, coins = random.random((3, 1024))
        rooms = np.where(short < settings.short_seq_prob, random.integers(2, most + 1, len(short)), most)
        yield from zip(rooms.tolist(), where.tolist(), (coins < 0.5).tolist(), strict=True)

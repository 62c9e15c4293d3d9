"""Finds the second segment of each random pair."""

import numpy as np

from wwm_tf.pretraining.create.boundaries import Boundaries

_TRIES = 10


def random_segments(
    a_start: np.ndarray, a_end: np.ndarray, room: np.ndarray, most: int, text: Boundaries, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each segment A, the start and length of a B from `text` that fills its `room`.

    B starts at a sentence and ends between words. It has at least one word, even if that overruns a short room,
    but A and B together never exceed `most`.
    """
    sentences, words = text.sentences, text.words
    first_word_ends = words[np.searchsorted(words, sentences, side="right")]
    run_ends = text.runs[np.searchsorted(text.runs[:, 0], sentences, side="right") - 1, 1]
    documents = np.searchsorted(text.documents, sentences, side="right")
    a_length = a_end - a_start

    tries = random.integers(len(sentences), size=(_TRIES, len(a_start)))
    starts = sentences[tries]
    wishes = (  # The most important first.
        starts != a_end,  # It is not the true continuation,
        (starts > a_end) | (np.minimum(starts + room - a_length, run_ends[tries]) <= a_start),  # nor overlaps A,
        documents[tries] != np.searchsorted(text.documents, a_start, side="right"),  # is from another document,
        first_word_ends[tries] - starts <= most - a_length,  # and needs no word cut.
    )
    merit = sum(is_met * 2**rank for rank, is_met in enumerate(reversed(wishes)))
    chosen = tries[np.argmax(merit, axis=0), np.arange(len(a_start))]
    # In a corpus of a sentence or two, every try may be the true continuation. The sentence before it is not.
    chosen = np.where(sentences[chosen] == a_end, chosen - 1, chosen)

    start = sentences[chosen]
    limit = np.clip(start + room - a_length, first_word_ends[chosen], run_ends[chosen])
    stop = words[np.searchsorted(words, limit, side="right") - 1]
    return start, np.minimum(stop - start, most - a_length)

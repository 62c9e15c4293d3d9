"""Makes a tagger's lexicon from word lists and the training text, and finds its words in each window."""

import collections
import hashlib
import itertools
import logging
from collections.abc import Sequence

import numpy as np

from wwm_tf.errors import UserError, some_of
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.word_lists import MAX_WORDS, WordList, check_size, read_word_list
from wwm_tf.tasks.tagging.characters import without_untagged
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS, LexiconConfig
from wwm_tf.tasks.tagging.lexicon.words import Lexicon, bigrams_of, digest, normalized
from wwm_tf.text import segmenters
from wwm_tf.text.matcher import Matcher

MAX_GAZETTEERS = 30  # Each is a bit of one number.
MAX_WORD_LENGTH = 64
MATCHES_PER_TOKEN = 4  # A graph's cost grows with the square of the number of matches.
# A rarer word or bigram gets no vector of its own. The model thus learns to handle those that are not in training.
MIN_COUNT = 2

_log = logging.getLogger(__name__)


def _matched_text(text: str) -> str:
    """Returns the text in which words are matched. It has one character for each that gets a tag."""
    return normalized(without_untagged(text).replace("\n", ""))


def reads_vectors(encoder: str) -> bool:
    return encoder != "multi_digraph"


def build(
    files: Sequence[DataFile], texts: Sequence[str], encoder: str, has_bigrams: bool, earlier: Lexicon | None = None
) -> Lexicon:
    """Without `files`, the words are those of the `earlier` lexicon, or else those segmented from the `texts`."""
    if len(files) > MAX_GAZETTEERS:
        raise UserError(f"--lexicon_file names {len(files)} files. The limit is {MAX_GAZETTEERS}.")
    lists = [read_word_list(file, MAX_WORDS if reads_vectors(encoder) else 0) for file in files]
    lists = lists or (_lists_of(earlier) if earlier else [_segmented(texts)])
    shortest = 1 if encoder == "soft_lexicon" else 2
    gazetteers: dict[str, int] = collections.defaultdict(int)
    vectors: dict[str, np.ndarray] = {}
    for number, listed in enumerate(lists):
        words = normalized(without_untagged("\n".join(listed.words))).split("\n")
        if too_long := sum(len(word) > MAX_WORD_LENGTH for word in words):
            _log.warning(f"Left out {too_long:,} words of over {MAX_WORD_LENGTH} characters.")
        for place, word in enumerate(words):
            if shortest <= len(word) <= MAX_WORD_LENGTH:
                gazetteers[word] |= 1 << number
                if listed.vectors is not None:
                    vectors.setdefault(word, listed.vectors[place])

    words, sentences = list(gazetteers), list(map(_matched_text, texts))
    counts = _counts(words, sentences)
    if not counts.any():
        origin = some_of(file.path for file in files) or f"The {'earlier' if earlier else 'default'} word list"
        which = "of two or more characters " if shortest > 1 else ""
        raise UserError(f"{origin}: no word {which}occurs in the training text. Pass another --lexicon_file.")
    _log.info(
        f"The lexicon has {len(words):,} words, {len(vectors):,} of them with vectors. {np.count_nonzero(counts):,} "
        f"occur in training, {counts.sum() / len(texts):.1f} times a sentence."
    )
    order = np.argsort(-counts, kind="stable")
    words = [words[place] for place in order.tolist()]
    bigrams = collections.Counter(itertools.chain.from_iterable(map(bigrams_of, sentences if has_bigrams else ())))
    frequent = [bigram for bigram, count in bigrams.most_common() if count >= MIN_COUNT]
    bits = np.array([*gazetteers.values()], np.int32)[order]
    return Lexicon(words, bits, counts[order], frequent, _unit_vectors(words, vectors) if vectors else None)


def config_of(lexicon: Lexicon, encoder: str, strategy: str, size: int | None) -> LexiconConfig:
    return LexiconConfig(
        encoder,
        strategy,
        size or LEXICON_ENCODERS[encoder],
        words=len(lexicon.words),
        trained_words=int((lexicon.counts >= MIN_COUNT).sum()),
        vector_size=0 if lexicon.vectors is None else lexicon.vectors.shape[1],
        gazetteers=int(lexicon.gazetteers.max()).bit_length(),
        bigrams=len(lexicon.bigrams),
        longest_word=max(map(len, lexicon.words)),
        most_at_a_character=_most_at_a_character(lexicon) if encoder == "lattice" else 0,
        digest=digest(lexicon.file_texts()),
        vector_digest=None if lexicon.vectors is None else hashlib.sha256(lexicon.vectors.data).hexdigest()[:16],
    )


class SentenceMatches:
    """Divides a sentence's matches among its windows, and records those that no window gets."""

    def __init__(self, lexicon: Lexicon, sentence: str) -> None:
        found = lexicon.matches(text := _matched_text(sentence))
        self.found = found[np.argsort(found[:, 1], kind="stable")]  # [matches, 3], in the order of their starts
        self.lexicon, self.bigram_ids, self.is_lost = lexicon, lexicon.bigram_ids(text), np.ones(len(found), bool)

    def features(self, first: int, end: int, max_length: int) -> dict[str, Sequence[int] | np.ndarray]:
        """Returns the features of the window over these characters. Of too many matches, it keeps the longest."""
        words, starts, ends = self.found.T
        near = np.arange(*starts.searchsorted([first, end]))
        whole = near[ends[near] <= end]
        kept = whole[np.argsort(starts[whole] - ends[whole], kind="stable")[: MATCHES_PER_TOKEN * max_length]]
        self.is_lost[kept] = False
        return {
            "match_starts": starts[kept] - first,
            "match_sizes": ends[kept] - starts[kept],
            "match_words": words[kept],
            "match_gazetteers": self.lexicon.gazetteers[words[kept]],
            "match_counts": self.lexicon.counts[words[kept]],
            "bigram_ids": self.bigram_ids[first:end],
        }


def _counts(words: list[str], sentences: list[str]) -> np.ndarray:
    """Counts each word in the sentences. A matcher is slow to build, so it gets only words whose start occurs."""
    beginnings = {part for sentence in sentences for part in (*sentence, *bigrams_of(sentence))}
    likely = np.flatnonzero([word[:2] in beginnings for word in words])
    counts = np.zeros(len(words), np.int32)
    for found in map(Matcher((words[place] for place in likely), overlapping=True), sentences):
        np.add.at(counts, likely[found[:, 0]], 1)
    return counts


def _lists_of(lexicon: Lexicon) -> list[WordList]:
    bits = range(int(lexicon.gazetteers.max()).bit_length())
    return [WordList(list(itertools.compress(lexicon.words, lexicon.gazetteers >> bit & 1))) for bit in bits]


def _segmented(texts: Sequence[str]) -> WordList:
    """The words are cut from the text as it is written, though the segmenter sees a simplified copy."""
    text = "\n".join(texts)
    written = normalized(text)
    starts = [*segmenters.word_starts(text, segmenters.load("jieba")).tolist(), len(text)]
    counts = collections.Counter("".join(written[start:end].split()) for start, end in itertools.pairwise(starts))
    return WordList([word for word, count in counts.items() if count >= MIN_COUNT])


def _unit_vectors(words: list[str], vectors: dict[str, np.ndarray]) -> np.ndarray:
    """Files differ in scale, so each vector is normalised. A word without a vector gets zeros."""
    width, *others = sorted({len(vector) for vector in vectors.values()})
    if others:
        raise UserError(f"--lexicon_file: one file's vectors have {width} numbers, and another's {others[0]}.")
    check_size("--lexicon_file", 0, len(words) * width)
    zeros = np.zeros(width, np.float32)
    table = np.array([vectors.get(word, zeros) for word in words])
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-12)
    return table


def _most_at_a_character(lexicon: Lexicon) -> int:
    """The words that end at one character all lie inside the longest of them, and so do those that start at one."""
    most, at_once = 1, 50_000
    for first in range(0, len(lexicon.words), at_once):
        _, starts, ends = lexicon.matches("\n".join(lexicon.words[first : first + at_once])).T
        most = max(most, int(np.bincount(starts).max()), int(np.bincount(ends).max()))
    return most

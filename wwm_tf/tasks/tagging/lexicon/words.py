"""A tagger's word list: how it is matched in a sentence, and how it is saved with the model."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterable

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.tasks.tagging.lexicon import BIGRAMS_FILE, LEXICON_FILES, WORDS_FILE
from wwm_tf.text import characters
from wwm_tf.text.matcher import Matcher


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    """Its words and bigrams are `normalized` and have no spaces. The most frequent ones come first."""

    words: list[str]
    gazetteers: np.ndarray  # [words], with a bit for each file that lists the word
    counts: np.ndarray  # [words], in the training text
    bigrams: list[str]
    vectors: np.ndarray | None = None  # [words, width]. A saved model keeps them among its weights.

    @classmethod
    def read(cls, folder: str, wanted_digest: str) -> "Lexicon":
        """A word's line decides its row in the weights, so a file that was changed is refused."""
        words, bigrams = (_text_of(os.path.join(folder, name)) for name in LEXICON_FILES)
        if digest([words, bigrams]) != wanted_digest:
            raise UserError(
                f"{folder}: {WORDS_FILE} or {BIGRAMS_FILE} is not what the model was trained with. Restore it, or "
                "train again with the new words as --lexicon_file."
            )
        cells = words.split()
        return cls(cells[::3], np.array(cells[1::3], np.int32), np.array(cells[2::3], np.int32), bigrams.split())

    def write(self, folder: str) -> None:
        for name, text in zip(LEXICON_FILES, self.file_texts(), strict=True):
            staging.write(os.path.join(folder, name), text)

    def file_texts(self) -> tuple[str, str]:
        rows = zip(self.words, self.gazetteers.tolist(), self.counts.tolist(), strict=True)
        words = "".join(f"{word}\t{gazetteers}\t{count}\n" for word, gazetteers, count in rows)
        return words, "".join(f"{bigram}\n" for bigram in self.bigrams)

    @functools.cached_property
    def matches(self) -> Matcher:
        """It maps a text to [matches, 3]: each word's index in the list, its start and its exclusive end."""
        return Matcher(self.words, overlapping=True)

    def bigram_ids(self, text: str) -> list[int]:
        """Returns the id of the bigram that starts at each character. An unknown bigram has the id 0."""
        return [self._bigram_ids.get(bigram, 0) for bigram in bigrams_of(text)]

    @functools.cached_property
    def _bigram_ids(self) -> dict[str, int]:
        return {bigram: row for row, bigram in enumerate(self.bigrams, 1)}


def digest(texts: Iterable[str]) -> str:
    """Ignores the kind of line ends, which Git may change."""
    return hashlib.sha256("\n".join(" ".join(text.split()) for text in texts).encode()).hexdigest()[:16]


def _text_of(path: str) -> str:
    with files.open_binary(path) as stream:
        return stream.read().decode("utf-8-sig", errors="replace")


def bigrams_of(text: str) -> list[str]:
    """Returns the bigram that starts at each character. The last one has only one character."""
    return [text[start : start + 2] for start in range(len(text))]


def normalized(text: str) -> str:
    """Returns a text of the same length, in lower case, with 0 for every digit."""
    return characters.from_codes(_zeroed(characters.to_codes(characters.folded(characters.encodable(text)))))


@characters.CharacterTable
def _zeroed(character: str) -> int:
    return ord("0" if character.isdecimal() else character)

"""BERT's tokenizer, with character offsets.

In Chinese nearly every token is one character, so a table over code points does most of the work at once.
Only the runs between those characters, such as Latin words and numbers, go through WordPiece.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.vocabulary import UNK, Vocabulary

MAX_WORD_CHARACTERS = 200  # A longer run is one [UNK], as in Google's code.
_SPACE, _IN_RUN = -1, -2  # In the table of ids, for the characters that are not a token by themselves.

_TEXTS_AT_ONCE = 256

_Piece = tuple[int, int, int]  # Its id, and its half-open span in the run.


@dataclasses.dataclass(frozen=True)
class Tokens:
    """One text's WordPiece tokens, and where each came from."""

    ids: np.ndarray  # [tokens]
    spans: np.ndarray  # [tokens, 2], half-open character offsets
    is_suffix: np.ndarray  # [tokens], true for the ## pieces and for markers
    # Only MarkBERT's have these,
    is_marker: np.ndarray | None = None
    begins_word: np.ndarray | None = None
    # and only ChineseBERT's these.
    pinyin: np.ndarray | None = None
    continues_phrase: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Tokens":
        return Tokens(**{name: array[chosen] for name, array in vars(self).items() if array is not None})

    @property
    def text_places(self) -> np.ndarray:
        """Of the tokens that are not markers."""
        return np.arange(len(self)) if self.is_marker is None else np.flatnonzero(~self.is_marker)


class Tokenizer:
    """Gives Google's ids. Brackets are ordinary text: "[MASK]" in a corpus never becomes the mask token."""

    def __init__(self, vocabulary: Vocabulary, do_lower_case: bool = True) -> None:
        self.vocabulary = vocabulary
        self.do_lower_case = do_lower_case
        self._unknown = vocabulary.ids[UNK]
        self._longest_entry = max(map(len, vocabulary.ids))
        self._character_ids = characters.CharacterTable(self._character_id)
        self._cached_pieces = functools.lru_cache(maxsize=1 << 16)(self._pieces)

    def tokenize(self, text: str) -> Tokens:
        return self.annotated(text, self.word_pieces(text))

    def tokenize_each(self, texts: Iterable[str]) -> Iterator[Tokens]:
        return _in_groups(self.tokenize, texts)

    def tokenize_characters(self, texts: Iterable[str]) -> Iterator[Tokens]:
        """For a tagger, each of whose characters must begin a token."""

        def tokenize(text: str) -> Tokens:
            spaced = self.word_pieces(" ".join(text))  # Character n is at offset 2n.
            return self.annotated(text, dataclasses.replace(spaced, spans=(spaced.spans + 1) // 2))

        return _in_groups(tokenize, texts)

    def annotated(self, text: str, tokens: Tokens) -> Tokens:
        """Plain BERT adds nothing to its word pieces."""
        return tokens

    def word_pieces(self, text: str) -> Tokens:
        visible = characters.VisibleText.of(text)
        character_ids = self._character_ids(visible.codes)
        singles = np.flatnonzero(character_ids >= 0)
        edges = np.flatnonzero(np.diff(character_ids == _IN_RUN, prepend=False, append=False))
        cased = _resolve_sigmas(visible.text) if self.do_lower_case else visible.text
        runs = [
            (self._cached_pieces if end - start <= MAX_WORD_CHARACTERS else self._pieces)(cased[start:end])
            for start, end in edges.reshape(-1, 2).tolist()
        ]
        counts = np.fromiter(map(len, runs), np.int64, len(runs))
        pieces = np.array([piece for run in runs for piece in run], np.int64).reshape(-1, 3)
        run_starts = np.repeat(edges[::2], counts)

        places = np.searchsorted(singles, run_starts)  # Merges the pieces in among the single characters.
        starts = np.insert(singles, places, run_starts + pieces[:, 1])
        lasts = np.insert(singles, places, run_starts + pieces[:, 2] - 1)
        return Tokens(
            ids=np.insert(character_ids[singles], places, pieces[:, 0]),
            spans=np.stack([visible.offsets[starts], visible.offsets[lasts] + 1], axis=1),
            is_suffix=np.insert(np.zeros(len(singles), bool), places, np.diff(run_starts, prepend=-1) == 0),
        )

    def normalize(self, text: str) -> str:
        return characters.strip_accents(text.lower()) if self.do_lower_case else text

    def _character_id(self, character: str) -> int:
        if character.isspace():
            return _SPACE
        normal = self.normalize(character)  # This can make punctuation: ≠ loses its stroke.
        if characters.is_ideograph(character) or (len(normal) == 1 and characters.is_punctuation(normal)):
            return self.vocabulary.ids.get(normal, self._unknown)
        return _IN_RUN

    def _pieces(self, run: str) -> list[_Piece]:
        """Greedy longest-match WordPiece."""
        word = self.normalize(run)
        unknown = [(self._unknown, 0, len(run))]
        if len(word) > MAX_WORD_CHARACTERS:
            return unknown
        # Normalising drops accents and splits Hangul syllables, so note where each character came from.
        sources = [index for index, character in enumerate(run) for _ in self.normalize(character)]
        sources.append(len(run))
        pieces, start = [], 0
        while start < len(word):
            prefix = "##" if start else ""
            for end in range(min(len(word), start + self._longest_entry), start, -1):
                if (piece_id := self.vocabulary.ids.get(prefix + word[start:end])) is not None:
                    break
            else:
                return unknown
            pieces.append((piece_id, sources[start], max(sources[end], sources[end - 1] + 1)))
            start = end
        return pieces


def _in_groups(tokenize: Callable[[str], Tokens], texts: Iterable[str]) -> Iterator[Tokens]:
    """As `tokenize` on each text, but many share one pass, whose fixed cost is that of hundreds of characters."""
    for group in itertools.batched(texts, _TEXTS_AT_ONCE):
        tokens = tokenize("\n".join(group))
        offsets = np.cumsum([0, *(len(text) + 1 for text in group)])
        edges = np.searchsorted(tokens.spans[:, 0], offsets)
        tokens = dataclasses.replace(tokens, spans=tokens.spans - np.repeat(offsets[:-1], np.diff(edges))[:, None])
        yield from (tokens[start:end] for start, end in itertools.pairwise(edges.tolist()))


def _resolve_sigmas(text: str) -> str:
    """Lower-cases Σ in place. It alone depends on its neighbours, even across punctuation, and so across runs."""
    if "Σ" not in text:
        return text
    codes = characters.to_codes(text)
    lowered = characters.to_codes(text.replace("İ", "I").lower())  # Only İ grows when lower-cased.
    return characters.from_codes(np.where(codes == ord("Σ"), lowered, codes))

"""BERT's tokenizer, with character offsets.

In Chinese nearly every token is one character, so a table over code points does most of the work at once.
Only the words between those characters, such as Latin words and numbers, go through WordPiece.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.text import characters
from wwm_tf.text.added_tokens import AddedTokenFinder, FoundTokens
from wwm_tf.text.tokens import Annotator, Tokens
from wwm_tf.text.vocabulary import UNK, AddedToken, Vocabulary

_LONGEST_CACHED_WORD = 200
_NOT_CHINESE_IN_TRANSFORMERS = range(0x2B820, 0x2B920)
_SPACE, _IN_WORD = -1, -2  # In the table of ids, these mark characters that are not a token by themselves.
_TEXTS_AT_ONCE = 256


class Tokenizer:
    """Gives the ids of Google's tokenizer, or those of transformers if the vocabulary has its rules.

    By default brackets are ordinary text: "[MASK]" in a corpus never becomes the mask token.
    """

    def __init__(
        self, vocabulary: Vocabulary, do_lower_case: bool = True, annotators: Iterable[Annotator | None] = ()
    ) -> None:
        self._annotators = list(filter(None, annotators))
        self.vocabulary = vocabulary
        self.do_lower_case = do_lower_case
        self._rules = rules = vocabulary.rules
        self._strips_accents = do_lower_case if rules.strips_accents is None else rules.strips_accents
        self._unknown, self._ids = vocabulary.ids[UNK], vocabulary.word_piece_ids
        self._longest_entry = max(map(len, vocabulary.ids))
        self._character_ids = characters.CharacterTable(self._character_id)
        self._cached_pieces = functools.lru_cache(maxsize=1 << 16)(self._pieces)
        added = list(rules.added_tokens)
        if rules.matches_special_tokens:
            added += [AddedToken(token, False) for token in rules.special_tokens.values() if token in vocabulary.ids]
        self._find_added = AddedTokenFinder(added, vocabulary.ids, self._as_matched) if added else None
        # A token with a space in it could match across the border between two texts of a group.
        self._texts_at_once = 1 if any(len(token.content.split()) > 1 for token in added) else _TEXTS_AT_ONCE

    def tokenize(self, text: str) -> Tokens:
        if not isinstance(text, str):
            raise UserError(f"The text to tokenize must be a str, not {type(text).__name__}.")
        return self._annotated(text, self.word_pieces(text))

    def tokenize_each(self, texts: Iterable[str]) -> Iterator[Tokens]:
        return _in_groups(self.tokenize, texts, self._texts_at_once)

    def tokenize_characters(self, texts: Iterable[str]) -> Iterator[Tokens]:
        """Tokenizes texts for a tagger, so that each character begins a token."""

        def tokenize(text: str) -> Tokens:
            spaced = self._for_characters.word_pieces(" ".join(text))  # Character n is at offset 2n.
            return self._annotated(text, dataclasses.replace(spaced, spans=(spaced.spans + 1) // 2))

        return _in_groups(tokenize, texts, _TEXTS_AT_ONCE)

    @functools.cached_property
    def _for_characters(self) -> "Tokenizer":
        """A tokenizer that drops no character that has a tag, and never joins two characters."""
        singles = tuple(token for token in self._rules.added_tokens if len(token.content) == 1)
        changes = {"added_tokens": singles, "follows_transformers": False, "matches_special_tokens": False}
        return Tokenizer(self.vocabulary.with_rules(**changes), self.do_lower_case)

    def _annotated(self, text: str, tokens: Tokens) -> Tokens:
        for annotator in self._annotators:
            tokens = annotator.annotate(text, tokens)
        return tokens

    def word_pieces(self, text: str) -> Tokens:
        """Returns the tokens without any annotations."""
        found = self._find_added(text) if self._find_added else None
        tokens = _merged(self._base_pieces(found.rest), found) if found else self._base_pieces(text)
        for annotator in self._annotators:
            tokens = annotator.join(text, tokens)
        return tokens

    def normalize(self, text: str) -> str:
        if self.do_lower_case:
            text = (text.replace("Σ", "σ") if self._rules.follows_transformers else text).lower()
        return characters.strip_accents(text) if self._strips_accents else text

    def _base_pieces(self, text: str) -> Tokens:
        follows_transformers = self._rules.follows_transformers
        visible = characters.VisibleText.of(text, drops_private_use=follows_transformers)
        character_ids = self._character_ids(visible.codes)
        singles = np.flatnonzero(character_ids >= 0)
        edges = np.flatnonzero(np.diff(character_ids == _IN_WORD, prepend=False, append=False))
        cased = _resolve_sigmas(visible.text) if self.do_lower_case and not follows_transformers else visible.text
        words = [
            (self._cached_pieces if end - start <= _LONGEST_CACHED_WORD else self._pieces)(cased[start:end])
            for start, end in edges.reshape(-1, 2).tolist()
        ]
        counts = np.fromiter(map(len, words), np.int64, len(words))
        pieces = np.array([piece for word in words for piece in word], np.int64).reshape(-1, 3)
        word_starts = np.repeat(edges[::2], counts)

        places = np.searchsorted(singles, word_starts)  # Merges the pieces in among the single characters.
        starts = np.insert(singles, places, word_starts + pieces[:, 1])
        lasts = np.insert(singles, places, word_starts + pieces[:, 2] - 1)
        return Tokens(
            ids=np.insert(character_ids[singles], places, pieces[:, 0]),
            spans=np.stack([visible.offsets[starts], visible.offsets[lasts] + 1], axis=1),
            is_suffix=np.insert(np.zeros(len(singles), bool), places, np.diff(word_starts, prepend=-1) == 0),
        )

    def _is_own_word(self, character: str) -> bool:
        """Returns whether it is a Chinese character, and so is a word by itself."""
        is_left_out = self._rules.follows_transformers and ord(character) in _NOT_CHINESE_IN_TRANSFORMERS
        return self._rules.splits_chinese and characters.is_ideograph(character) and not is_left_out

    def _as_matched(self, character: str) -> str:
        """Returns what transformers turns a character into before it looks for added tokens."""
        if characters.is_invisible(character) or characters.is_private_use(character):
            return ""
        if character.isspace():
            return " "
        return f" {self.normalize(character)} " if self._is_own_word(character) else self.normalize(character)

    def _character_id(self, character: str) -> int:
        if character.isspace():
            return _SPACE
        normal = self.normalize(character)  # This can make punctuation: ≠ loses its stroke.
        if self._is_own_word(character) or (len(normal) == 1 and characters.is_punctuation(normal)):
            return self._ids.get(normal, self._unknown)
        return _IN_WORD

    def _pieces(self, original: str) -> list[tuple[int, int, int]]:
        """Applies greedy longest-match WordPiece to one word. Returns each piece's id and half-open span."""
        word = self.normalize(original)
        unknown = [(self._unknown, 0, len(original))]
        if len(word) > self._rules.max_word_characters:
            return unknown
        # Normalising drops accents and splits Hangul syllables, so note where each character came from.
        sources = [index for index, character in enumerate(original) for _ in self.normalize(character)]
        sources.append(len(original))
        pieces, start = [], 0
        while start < len(word):
            prefix = "##" if start else ""
            for end in range(min(len(word), start + self._longest_entry), start, -1):
                if (piece_id := self._ids.get(prefix + word[start:end])) is not None:
                    break
            else:
                return unknown
            pieces.append((piece_id, sources[start], max(sources[end], sources[end - 1] + 1)))
            start = end
        return pieces


def _merged(rest: Tokens, found: FoundTokens) -> Tokens:
    """Puts the added tokens among those of the rest of the text, with spans in the original text."""
    spans = np.concatenate([rest.spans, found.spans])
    tokens = Tokens(
        ids=np.concatenate([rest.ids, found.ids]),
        spans=np.stack([found.sources[spans[:, 0]], found.sources[spans[:, 1] - 1] + 1], axis=1),
        is_suffix=np.pad(rest.is_suffix, (0, len(found.ids))),
    )
    return tokens[np.argsort(spans[:, 0], kind="stable")]


def _in_groups(tokenize: Callable[[str], Tokens], texts: Iterable[str], size: int) -> Iterator[Tokens]:
    """Tokenizes many texts in one pass, because each pass has a fixed cost like that of hundreds of characters."""
    for group in itertools.batched(texts, size):
        tokens = tokenize("\n".join(group))
        offsets = np.cumsum([0, *(len(text) + 1 for text in group)])
        edges = np.searchsorted(tokens.spans[:, 0], offsets)
        tokens = dataclasses.replace(tokens, spans=tokens.spans - np.repeat(offsets[:-1], np.diff(edges))[:, None])
        yield from (tokens[start:end] for start, end in itertools.pairwise(edges.tolist()))


def _resolve_sigmas(text: str) -> str:
    """Lower-cases only Σ. Its lower case depends on its neighbours, even across punctuation and so across words."""
    if "Σ" not in text:
        return text
    codes = characters.to_codes(text)
    lowered = characters.to_codes(text.replace("İ", "I").lower())  # Only İ grows when lower-cased.
    return characters.from_codes(np.where(codes == ord("Σ"), lowered, codes))

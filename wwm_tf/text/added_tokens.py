"""Finds a tokenizer's added tokens in a text, in the way that transformers does."""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.matcher import Matcher, ranges
from wwm_tf.text.vocabulary import AddedToken

_TAKEN = 0xFFFF  # This noncharacter replaces text that is already a token, so that no match crosses it.


@dataclasses.dataclass(frozen=True)
class FoundTokens:
    ids: np.ndarray  # [matches]
    spans: np.ndarray  # [matches, 2], in `rest`
    rest: str  # The normalised text, with spaces in place of the matches.
    sources: np.ndarray  # [characters of rest], the offset of each in the original text


class AddedTokenFinder:
    """Tokens that are not normalised are found first, in the raw text. The others are found in what remains."""

    def __init__(
        self, tokens: Sequence[AddedToken], ids: Mapping[str, int], normalize_character: Callable[[str], str]
    ) -> None:
        self._normalize_character = functools.cache(normalize_character)
        self._raw = _Search({token.content: token for token in tokens if not token.is_normalized}, ids)
        normalized = {"".join(map(normalize_character, item.content)): item for item in tokens if item.is_normalized}
        self._normalized = _Search(normalized, ids)

    def __call__(self, text: str) -> FoundTokens | None:
        """Returns None if the text has no added token."""
        raw_ids, raw_spans = self._raw(text)
        if not (len(raw_ids) or self._normalized.tokens):
            return None
        parts = list(map(self._normalize_character, _filled(text, raw_spans, _TAKEN)))
        sources = np.repeat(np.arange(len(parts)), np.fromiter(map(len, parts), np.int64, len(parts)))
        ids, spans = self._normalized(normal := "".join(parts))
        ids, spans = np.concatenate([raw_ids, ids]), np.concatenate([sources.searchsorted(raw_spans), spans])
        return FoundTokens(ids, spans, _filled(normal, spans, ord(" ")), sources) if len(ids) else None


class _Search:
    """Takes the longest token at each place, from left to right."""

    def __init__(self, by_pattern: Mapping[str, AddedToken], ids: Mapping[str, int]) -> None:
        self.tokens = {pattern: token for pattern, token in by_pattern.items() if pattern}
        self._matcher = Matcher(self.tokens)
        self._ids = np.array([ids[token.content] for token in self.tokens.values()], np.int32)
        self._is_single_word = np.array([token.is_single_word for token in self.tokens.values()], bool)
        self._is_matched = np.array([token.is_matched for token in self.tokens.values()], bool)

    def __call__(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        matches = self._matcher(text)
        matches = matches[self._is_matched[matches[:, 0]]]  # A rejected match still hides the shorter ones inside it.
        if (must_stand_alone := self._is_single_word[matches[:, 0]]).any():
            is_in_word = np.pad(_is_in_word(characters.to_codes(text)) > 0, 1)
            matches = matches[~(must_stand_alone & (is_in_word[matches[:, 1]] | is_in_word[matches[:, 2] + 1]))]
        return self._ids[matches[:, 0]], matches[:, 1:]


@characters.CharacterTable
def _is_in_word(character: str) -> bool:
    """Follows Unicode's definition of \\w, which differs from Python's in marks and in numerals such as ½."""
    category = unicodedata.category(character)
    return category[0] in "LM" or category in ("Nd", "Nl", "Pc") or character in "\u200c\u200d"


def _filled(text: str, spans: np.ndarray, code: int) -> str:
    codes = characters.to_codes(text).copy()
    codes[ranges(spans[:, 0], spans[:, 1] - spans[:, 0])] = code
    return characters.from_codes(codes)

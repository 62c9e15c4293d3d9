"""Which characters of a sentence get a tag, and how entities move between them and the text.

Spaces, control characters and combining marks get none, because BERT has no token for them.
"""

import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.tags import Entity

_is_tagged = characters.CharacterTable(
    lambda character: not (character.isspace() or characters.is_invisible(character) or _is_mark(character))
)


@dataclasses.dataclass(frozen=True)
class TaggedCharacters:
    text: str
    offsets: np.ndarray  # [tagged characters], where each stands in the text
    ends: np.ndarray | None = None  # Only for a tagger of tokens, whose units may be longer than one character.

    @classmethod
    def of(cls, text: str) -> "TaggedCharacters":
        return cls(text, np.flatnonzero(_is_tagged(characters.to_codes(text))))

    def __len__(self) -> int:
        return len(self.offsets)

    def from_text(self, entities: Iterable[Entity]) -> list[Entity]:
        """Tags cannot spell entities that overlap. The one that starts first stays, and of two such the longer."""
        kept: list[Entity] = []
        for entity in sorted(entities, key=lambda entity: (entity.start, -entity.end)):
            start, end = self.offsets.searchsorted([entity.start, entity.end]).tolist()
            if end > start >= (kept[-1].end if kept else 0):
                kept.append(Entity(start, end, entity.type))
        return kept

    def to_text(self, entities: Iterable[Entity]) -> list[Entity]:
        return [Entity(int(self.offsets[item.start]), self._end_of(item.end - 1), item.type) for item in entities]

    def _end_of(self, character: int) -> int:
        """A character's combining marks belong to it."""
        if self.ends is not None:
            return int(self.ends[character])
        end = int(self.offsets[character]) + 1
        marks = itertools.takewhile(lambda at: _is_mark(self.text[at]), range(end, len(self.text)))
        return end + len(list(marks))


def without_untagged(text: str) -> str:
    """Line ends stay."""
    codes = characters.to_codes(text)
    return characters.from_codes(codes[(_is_tagged(codes) > 0) | (codes == ord("\n"))])


def _is_mark(character: str) -> bool:
    return not characters.strip_accents(character)

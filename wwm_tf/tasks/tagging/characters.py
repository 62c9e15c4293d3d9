"""Finds the characters of a sentence that get a tag, and converts entities between those and the text.

Spaces, control characters and combining marks get no tag, because BERT has no token for them.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.tags import Entity

_is_tagged = characters.CharacterTable(lambda one: not (one.isspace() or characters.is_invisible(one) or _is_mark(one)))


@dataclasses.dataclass(frozen=True)
class TaggedCharacters:
    text: str
    offsets: np.ndarray  # The offset in the text of each tagged character.
    ends: np.ndarray | None = None  # Only for a tagger of tokens, whose units may be longer than one character.

    @classmethod
    def of(cls, text: str) -> "TaggedCharacters":
        return cls(text, np.flatnonzero(_is_tagged(characters.to_codes(text))))

    def __len__(self) -> int:
        return len(self.offsets)

    def spans(self, entities: Iterable[Entity]) -> list[Entity]:
        """Returns the entities with offsets that count tagged characters. One that has none is left out."""
        kept = []
        for entity in entities:
            start, end = self.offsets.searchsorted([entity.start, entity.end]).tolist()
            if end > start:
                kept.append(Entity(start, end, entity.type))
        return kept

    def from_text(self, entities: Iterable[Entity]) -> list[Entity]:
        """Tags cannot describe overlapping entities, so this keeps the one that starts first, and then the longer."""
        kept: list[Entity] = []
        for entity in self.spans(sorted(entities, key=lambda entity: (entity.start, -entity.end))):
            if entity.start >= (kept[-1].end if kept else 0):
                kept.append(entity)
        return kept

    def to_text(self, entities: Iterable[Entity]) -> list[Entity]:
        return [Entity(int(self.offsets[item.start]), self._end_of(item.end - 1), item.type) for item in entities]

    def _end_of(self, character: int) -> int:
        """Returns the offset after a character and its combining marks."""
        if self.ends is not None:
            return int(self.ends[character])
        end = int(self.offsets[character]) + 1
        return next((at for at in range(end, len(self.text)) if not _is_mark(self.text[at])), len(self.text))


def without_untagged(text: str) -> str:
    """Removes the characters that get no tag, except line ends."""
    codes = characters.to_codes(text)
    return characters.from_codes(codes[(_is_tagged(codes) > 0) | (codes == ord("\n"))])


def _is_mark(character: str) -> bool:
    return not characters.strip_accents(character)

"""Entities, and the schemes that spell them as one tag a character."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

OUTSIDE = "O"
_TAG = re.compile(r"([BIMES])[-_](\S+)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Entity:
    start: int
    end: int  # Half-open.
    type: str


def as_tag(text: str) -> str | None:
    """The usual spelling, such as B-LOC for b_LOC. None if it is no tag."""
    if text.upper() == OUTSIDE:
        return OUTSIDE
    return f"{match[1].upper()}-{match[2]}" if (match := _TAG.fullmatch(text)) else None


@dataclasses.dataclass(frozen=True)
class Scheme:
    """BIO by default. BIOES and BMES also mark an entity's end, and differ only in the letter for its inside."""

    inside: str = "I"
    marks_ends: bool = False
    marks_singles: bool = False

    @classmethod
    def of(cls, tags: Iterable[str]) -> "Scheme":
        letters = {tag[0] for tag in tags}
        return cls("M" if "M" in letters else "I", "E" in letters, bool(letters & {"E", "S"}))

    def spelling(self, entity: Entity) -> list[str]:
        if entity.end - entity.start == 1:
            letters = "S" if self.marks_singles else "B"
        else:
            letters = "B" + self.inside * (entity.end - entity.start - 2) + ("E" if self.marks_ends else self.inside)
        return [f"{letter}-{entity.type}" for letter in letters]

    def tags(self, entities: Iterable[Entity], length: int) -> list[str]:
        """The entities must not overlap."""
        tags = [OUTSIDE] * length
        for entity in entities:
            tags[entity.start : entity.end] = self.spelling(entity)
        return tags

    def entities(self, tags: Sequence[str]) -> list[Entity]:
        """Only those that are well formed from start to end, as in seqeval's strict mode."""
        found, start = [], None
        for index, tag in enumerate(tags):
            if tag[0] in "BS":
                start = index
            elif not (index and _continues(tags[index - 1], tag)):
                start = None
            following = tags[index + 1] if index + 1 < len(tags) else OUTSIDE
            if start is not None and not _continues(tag, following) and self.may_follow(tag, OUTSIDE):
                found.append(Entity(start, index + 1, tag[2:]))
        return found

    def may_follow(self, previous: str, tag: str) -> bool:
        """O also stands for what comes before a sentence and after it."""
        if tag[0] in "IME":
            return _continues(previous, tag)
        return not (self.marks_ends and previous[0] in "BIM")


def _continues(previous: str, tag: str) -> bool:
    return previous[0] in "BIM" and tag[0] in "IME" and previous[2:] == tag[2:]

"""Entities, and the tagging schemes that encode them as one tag for each token.

A standard tag is O, or one of the letters B, I, M, E and S, a hyphen and a type. `standard_tags` turns the labels of
other people's files and models into standard tags, and everything else here takes only those.
"""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from wwm_tf.errors import UserError, some_of

OUTSIDE = "O"
UNNAMED_TYPE = "ENTITY"  # The type of the entities that are tagged with a bare B or I.
ACCEPTED_TAGS = "Tags must look like B-LOC, B_LOC, LOC-B or B, in the IO, BIO, BIOES, BMES or BILOU scheme"

_SAME_LETTERS = str.maketrans("LUW", "ESS")  # BILOU and BMEWO have other letters for an end and a single token.
_NO_ENTITY = re.compile(r"[O0X]|PAD|\[\w+\]|</?\w+>", re.IGNORECASE)  # Also the labels of special tokens and subwords.
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(?P<letter>[BIMESLUW])[-_](?P<type>.+)",
        r"(?P<type>.+)[-_](?P<letter>[BIMESLUW])",
        r"(?P<letter>[BIMESLUW])",
    )
]
_BARE_TYPE = re.compile(r"[^\W\d_][^\s_-]*")  # With a hyphen or an underscore, it might be an unknown scheme's tag.


@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Entity:
    start: int
    end: int  # Half-open.
    type: str


def standard_tags(labels: Iterable[str]) -> dict[str, str]:
    """Maps the labels of one file or model to standard tags. A label that cannot be read is missing from the result.

    The labels must share one spelling, which settles whether E-B is a prefix or a suffix. Bare types, such as LOC
    beside O, are the IO scheme.
    """
    labels = list(labels)
    outside = {label: OUTSIDE for label in labels if _NO_ENTITY.fullmatch(label)}
    others = [label for label in labels if label not in outside and label.isprintable()]
    matches = max((list(filter(None, map(spelling.fullmatch, others))) for spelling in _SPELLINGS), key=len)
    if not matches and OUTSIDE in map(str.upper, outside):
        return outside | {label: f"I-{label}" for label in others if _BARE_TYPE.fullmatch(label)}
    return outside | {
        match[0]: f"{match['letter'].upper().translate(_SAME_LETTERS)}-{match.groupdict().get('type', UNNAMED_TYPE)}"
        for match in matches
    }


def entities_in(tags: Sequence[str]) -> list[Entity]:
    """Returns an entity for each unbroken sequence of tags, as the CoNLL scorer and `seqeval`'s default mode do.

    This reads correct tags of any scheme, including IO and IOB1, where an entity may begin with I.
    """
    found, start = [], 0
    for index, tag in enumerate(tags):
        if index + 1 == len(tags) or not _continues(tag, tags[index + 1]):
            if tag != OUTSIDE:
                found.append(Entity(start, index + 1, tag[2:]))
            start = index + 1
    return found


@dataclasses.dataclass(frozen=True)
class Scheme:
    """A tagging scheme, by default BIO. BIOES and BMES also mark an entity's end, and differ only in I and M."""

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
        """Returns the tags of a sentence of `length` tokens. The entities must not overlap."""
        tags = [OUTSIDE] * length
        for entity in entities:
            tags[entity.start : entity.end] = self.spelling(entity)
        return tags

    def entities(self, tags: Sequence[str]) -> list[Entity]:
        """Returns only the entities that are well formed from start to end, as `seqeval`'s strict mode does."""
        return [entity for entity in entities_in(tags) if self.is_whole(entity, tags)]

    def is_whole(self, entity: Entity, tags: Sequence[str]) -> bool:
        return self.may_follow(OUTSIDE, tags[entity.start]) and self.may_follow(tags[entity.end - 1], OUTSIDE)

    def may_follow(self, previous: str, tag: str) -> bool:
        """Tells whether `tag` may come after `previous`. O also stands for the start and the end of a sentence."""
        if tag[0] in "IME":
            return _continues(previous, tag)
        return not (self.marks_ends and previous[0] in "BIM")


class TagSet:
    """Converts entities into a tagger's label ids, and label ids into entities.

    We train taggers to begin each entity with B or S, so any other beginning is a mistake, and `is_strict` drops it.
    The labels of a tagger from elsewhere do not show whether it learnt BIO or IOB1, so it must not be read strictly.
    """

    def __init__(self, labels: Sequence[str], is_strict: bool = True) -> None:
        meanings = standard_tags(labels)
        if unknown := [label for label in labels if label not in meanings]:
            raise UserError(
                f"The model's labels {some_of(unknown)} do not say where an entity begins and ends. {ACCEPTED_TAGS}. "
                'Rename them under "id2label" in the model\'s config.json.'
            )
        self.tags = tuple(meanings[label] for label in labels)
        self.types = {tag[2:] for tag in self.tags if tag != OUTSIDE}
        self._scheme = Scheme.of(self.tags)
        self._is_strict = is_strict and any(tag[0] in "BS" for tag in self.tags)
        self._ids = {tag: index for index, tag in enumerate(self.tags)}
        if OUTSIDE in labels:  # Use the id of O itself, and not that of X or [CLS].
            self._ids[OUTSIDE] = labels.index(OUTSIDE)
        if not self._is_strict:  # IO, IOB1 and IOE may lack these letters.
            for kind in self.types:
                if (inside := self._ids.get(f"I-{kind}")) is not None:
                    self._ids = {f"B-{kind}": inside, f"S-{kind}": inside} | self._ids

    def ids(self, entities: Iterable[Entity], length: int) -> list[int]:
        """Returns the label ids of a sentence of `length` tokens. It skips entities whose tags the model lacks."""
        spelled = [entity for entity in entities if all(tag in self._ids for tag in self._scheme.spelling(entity))]
        return [self._ids.get(tag, 0) for tag in self._scheme.tags(spelled, length)]  # A word segmenter has no O.

    def entities(self, ids: Iterable[int]) -> list[Entity]:
        tags = [self.tags[index] for index in ids]
        return self._scheme.entities(tags) if self._is_strict else entities_in(tags)


def _continues(previous: str, tag: str) -> bool:
    return previous[0] in "BIM" and tag[0] in "IME" and previous[2:] == tag[2:]

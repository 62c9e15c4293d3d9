"""Reads entities that are given by offsets, and works out how their file counts."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from wwm_tf.errors import UserError
from wwm_tf.readers.nested import first_of
from wwm_tf.tasks.tagging.sentence_format import OFFSET_UNITS
from wwm_tf.text.tags import Entity

_KEYS = (
    ("start", "start_idx", "start_offset", "start_pos", "start_index", "start_char", "begin"),
    ("end", "end_idx", "end_offset", "end_pos", "end_index", "end_char"),
    ("type", "label", "labels", "entity_type", "label_type", "entity_group", "tag", "category"),
    ("text", "word", "mention", "entity", "entity_text", "entity_name", "name", "value", "span", "surface"),
)
_COUNTS = frozenset(itertools.product(OFFSET_UNITS, (False, True)))  # The unit, and whether the end is inclusive.


class Mention(NamedTuple):
    """An entity as its file gives it."""

    start: int
    end: int
    type: str
    text: str | None = None
    has_cmeee_keys: bool = False  # Its first version has inclusive ends, and its second has not.

    def readings(self, sentence: str) -> dict[tuple[str, bool], Entity]:
        """Returns the entity under each way of counting that fits the sentence and the entity's own text."""
        found, coded = {}, sentence.encode("utf-16-le", "replace")
        for unit, is_inclusive in _COUNTS:
            start, end = self.start, self.end + is_inclusive
            if not 0 <= start < end <= (len(coded) // 2 if unit == "utf16" else len(sentence)):
                continue
            if unit == "utf16" and len(coded) > 2 * len(sentence):  # An emoji takes two units.
                start, end = (len(coded[: 2 * offset].decode("utf-16-le", "replace")) for offset in (start, end))
            if self.text in (None, sentence[start:end]):
                found[unit, is_inclusive] = Entity(start, end, self.type)
        return found


def mentions_in(place: str, listed: Any) -> list[Mention]:
    try:
        if isinstance(listed, dict):  # CLUENER has {type: {text: [[start, last]]}}.
            groups = ((kind, *item) for kind, texts in listed.items() for item in texts.items())
            listed = [[*span, kind, text] for kind, text, spans in groups for span in spans]
        return [mention for item in listed for mention in _mentions(item)]
    except (AttributeError, TypeError, ValueError):
        raise UserError(
            f'{place}: each entity needs a "start" and an "end", which are whole numbers, and a "type".'
        ) from None


def _mentions(item: Any) -> list[Mention]:
    if isinstance(item, dict):
        start, end, kinds, text = (first_of(item, keys) for keys in _KEYS)
    else:
        start, end, kinds, text = item if len(item) == 4 else (*item, None)
    start, end = (int(str(offset).removesuffix(".0")) for offset in (start, end))
    kinds = [kind.strip() for kind in (kinds if isinstance(kinds, list) else [kinds])]  # Label Studio has a list.
    if not (kinds and all(kinds)):
        raise ValueError
    return [Mention(start, end, kind, None if text in (None, "") else str(text), "end_idx" in item) for kind in kinds]


class Counting:
    """How one file counts its offsets. The entities' own texts settle that, and the flags settle what they do not."""

    def __init__(self, mentions: Iterable[tuple[str, Mention]], unit: str | None, inclusive_ends: bool | None) -> None:
        """`mentions` are all those of the file, each after its sentence."""
        fitting = {frozenset(mention.readings(sentence)) for sentence, mention in mentions if mention.text}
        shown = _COUNTS.intersection(*filter(None, fitting))
        flagged = {count for count in _COUNTS if unit in (None, count[0]) and inclusive_ends in (None, count[1])}
        self._counts = shown & flagged or shown or flagged
        self._texts_disagree = not shown

    def entity(self, place: str, sentence: str, mention: Mention) -> Entity:
        readings, counts = mention.readings(sentence), self._counts
        if mention.text:
            counts = counts.intersection(readings) or set(readings) or counts
        if not (mention.has_cmeee_keys or self._texts_disagree):  # Ends are exclusive unless something says otherwise.
            counts = {count for count in counts if not count[1]} or counts
        first, *others = {readings.get(count) for count in counts}
        if first and not others:
            return first
        given = f"{place}: {mention.text or mention.type!r} from {mention.start} to {mention.end}"
        if not others:
            advice = "Fix the offsets" if mention.text else "If the ends are inclusive, pass --inclusive_ends"
            raise UserError(f"{given} does not fit the text, whose characters count from 0. {advice}.")
        if len({is_inclusive for _, is_inclusive in counts}) > 1:
            raise UserError(f"{given} may or may not include its end. Pass --inclusive_ends or --noinclusive_ends.")
        raise UserError(
            f"{given} depends on how an emoji or a rare character is counted. Pass --offset_unit=characters if it "
            "counts as one, as in Python, or --offset_unit=utf16 if it counts as two, as in JavaScript and Java."
        )

"""Reads entities that are given by offsets, and works out how their file counts those offsets."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from wwm_tf.errors import UserError
from wwm_tf.readers.nested import first_of
from wwm_tf.tasks.tagging.sentence_format import OFFSET_UNITS, SentenceFormat
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity

_KEYS = (
    ("start", "start_idx", "start_offset", "start_pos", "start_index", "start_char", "begin"),
    ("end", "end_idx", "end_offset", "end_pos", "end_index", "end_char"),
    ("type", "label", "labels", "entity_type", "label_type", "entity_group", "tag", "category"),
    ("text", "word", "mention", "entity", "entity_text", "entity_name", "name", "value", "span", "surface"),
)
_RULES = frozenset(itertools.product(OFFSET_UNITS, (False, True)))  # Each is a unit and whether ends are inclusive.


class Mention(NamedTuple):
    """An entity as its file gives it."""

    start: int
    end: int
    type: str
    text: str | None = None
    has_cmeee_keys: bool = False  # CMeEE's first version has inclusive ends, but its second does not.

    def readings(self, sentence: str) -> dict[tuple[str, bool], Entity]:
        """Returns the entity under each counting rule that fits the sentence and the entity's own text."""
        found, coded = {}, sentence.encode("utf-16-le", "replace")
        for unit, is_inclusive in _RULES:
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
        raise UserError(f'{place}: each entity needs a "type", and whole numbers as "start" and "end".') from None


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


def resolve(rows: Sequence[tuple[str, str, list[Mention] | None]], flags: SentenceFormat) -> Iterator[TaggedSentence]:
    """Takes each row's place, text and mentions. The mentions' own texts decide the counting rule, then the flags."""
    fitting = {frozenset(item.readings(text)) for _, text, mentions in rows for item in mentions or () if item.text}
    shown = _RULES.intersection(*filter(None, fitting))  # It is empty if the texts contradict each other.
    unit, inclusive_ends = flags.offset_unit, flags.inclusive_ends
    flagged = {rule for rule in _RULES if unit in (None, rule[0]) and inclusive_ends in (None, rule[1])}
    rules = shown & flagged or shown or flagged
    for place, text, mentions in rows:
        entities = {_entity(place, text, mention, rules, texts_agree=bool(shown)) for mention in mentions or ()}
        yield TaggedSentence(text, None if mentions is None else tuple(sorted(entities)), place=place)


def _entity(place: str, text: str, mention: Mention, rules: Collection[tuple[str, bool]], texts_agree: bool) -> Entity:
    readings = mention.readings(text)
    if mention.text:
        rules = readings.keys() & rules or readings.keys() or rules
    if texts_agree and not mention.has_cmeee_keys:  # Ends are exclusive by default.
        rules = {rule for rule in rules if not rule[1]} or rules
    first, *others = {readings.get(rule) for rule in rules}
    if first and not others:
        return first
    given = f"{place}: {mention.text or mention.type!r} from {mention.start} to {mention.end}"
    if not others:
        advice = "Fix the offsets" if mention.text else "If the ends are inclusive, pass --inclusive_ends"
        raise UserError(f"{given} does not fit the text, whose characters count from 0. {advice}.")
    if len({is_inclusive for _, is_inclusive in rules}) > 1:
        raise UserError(f"{given} may or may not include its end. Pass --inclusive_ends or --noinclusive_ends.")
    raise UserError(
        f"{given} depends on how an emoji or a rare character is counted. Pass --offset_unit=characters if it "
        "counts as one, as in Python, or --offset_unit=utf16 if it counts as two, as in JavaScript and Java."
    )

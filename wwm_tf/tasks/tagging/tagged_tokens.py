"""Turns tokens and their tags, in any spelling and scheme, into sentences with entities."""

import array
import collections
import dataclasses
import itertools
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wwm_tf.errors import UserError
from wwm_tf.text.tags import ACCEPTED_TAGS, Entity, Scheme, entities_in, standard_tags

# A character of a script that puts spaces between its words. Chinese, Japanese and their punctuation do not.
_SPACED = r"[^\s\u2010-\u2027\u2e80-\uabff\uf900-\U0010ffff]"
_HAS_WORDS, _NEEDS_SPACE = re.compile(rf"(?:(?=\w){_SPACED}){{2}}"), re.compile(_SPACED * 2)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, slots=True)
class TaggedSentence:
    text: str
    entities: tuple[Entity, ...] | None = None  # None if the file does not give them.
    scheme: Scheme = dataclasses.field(default=Scheme(), compare=False)
    place: str = dataclasses.field(default="", compare=False)


class TaggedTokens(NamedTuple):
    """A sentence's tokens and labels, as they are written in its file."""

    prefix: str  # Such as "dev.txt:".
    lines: Sequence[int]  # The line of each token, or one line if they all share it.
    tokens: Sequence[str]
    labels: Sequence[str]


def joined(tokens: Sequence[str]) -> tuple[str, Sequence[int], Sequence[int]]:
    """Returns a sentence's text, and where each token starts and ends in it.

    Single letters are joined, as in Chinese data sets. If any token is a whole Latin word, spaces keep words apart.
    """
    if len(text := "".join(tokens)) == len(tokens) and all(tokens):
        return text, range(len(text)), range(1, len(text) + 1)
    pieces = list(tokens)
    if any(map(_HAS_WORDS.search, tokens)):
        pieces[1:] = (f" {b}" if _NEEDS_SPACE.match(a[-1:] + b[:1]) else b for a, b in itertools.pairwise(tokens))
    ends = array.array("I", itertools.accumulate(map(len, pieces)))
    return "".join(pieces), array.array("I", (end - len(token) for end, token in zip(ends, tokens, strict=True))), ends


def sentences_of(spelled: Iterable[TaggedTokens], numbered: Mapping[str, str]) -> list[TaggedSentence]:
    """Reads the sentences of one file. What a label means depends on all the others, so this takes two passes."""
    kept, first_places = collections.deque[Any](), dict[str, str]()
    for prefix, lines, tokens, labels in spelled:
        for label in set(labels).difference(first_places):
            first_places[label] = f"{prefix}{lines[min(labels.index(label), len(lines) - 1)]}"
        kept.append((f"{prefix}{lines[0]}", *joined(tokens), tuple(map(sys.intern, labels))))
    if len(kept) >= 10 and all(len(labels) == 1 for *_, labels in kept):
        raise UserError(f"{kept[0][0]}: every sentence has only one token. Put blank lines only between sentences.")
    meanings = _meanings(first_places, numbered)
    scheme, letters = Scheme.of(meanings.values()), {tag[0] for tag in meanings.values()}
    sentences, flawed, openings = list[TaggedSentence](), {}, collections.Counter[str]()
    while kept:
        place, text, starts, ends, labels = kept.popleft()
        tags, entities, whole = [meanings[label] for label in labels], [], []
        for span in entities_in(tags):
            entities.append(Entity(starts[span.start], ends[span.end - 1], sys.intern(span.type)))
            letter = tags[span.start][0]
            is_lone_b = letter == "B" and span.end - span.start == 1 and "S" not in letters  # As in BIEO.
            if scheme.is_whole(span, tags) or is_lone_b:
                whole.append(entities[-1])
            if not (span.start and tags[span.start - 1][2:] == span.type):  # IOB1 writes B only in the other case.
                openings["marked" if letter in "BS" else "unmarked"] += 1
        if whole != entities:
            flawed[len(sentences)] = tuple(whole)
        sentences.append(TaggedSentence(text, tuple(entities), scheme, place))
    if not flawed or (openings["unmarked"] > openings["marked"] and not {"B", "E"} <= letters):  # IO, IOB1 or IOE.
        return sentences
    first = sentences[min(flawed)].place
    if 2 * len(flawed) > sum(bool(sentence.entities) for sentence in sentences):
        raise UserError(f"{first}: the tags of this and most other sentences form no whole entities. {ACCEPTED_TAGS}.")
    _log.warning(
        f"{first}: this is the first of {len(flawed):,} sentences with tags that form no whole entity. "
        "Those tags count as O, as they do in strict scoring."
    )
    return [dataclasses.replace(item, entities=flawed[n]) if n in flawed else item for n, item in enumerate(sentences)]


def _meanings(first_places: dict[str, str], numbered: Mapping[str, str]) -> dict[str, str]:
    """Returns the standard tag for each label. `numbered` gives the names of those that are numbers."""
    names = {label: numbered.get(label, label) for label in first_places}
    tags = standard_tags({*names.values()})
    for label, name in names.items():
        if name not in tags:
            advice = "Name the tags that 0, 1, 2 and so on stand for, as in --tag_names=O,B-LOC,I-LOC"
            advice = advice if name.isdecimal() else f"{ACCEPTED_TAGS}, with one spelling in a file"
            raise UserError(f"{first_places[label]}: cannot read the tag {name[:40]!r}. {advice}.")
    return {label: tags[name] for label, name in names.items()}

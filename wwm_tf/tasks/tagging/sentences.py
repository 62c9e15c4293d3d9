"""Reads sentences, with or without entities: a character a line, JSON lines, or a sentence a line."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnFlags, Expected
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.readers.labelled_texts import read_texts
from wwm_tf.readers.lines import plain_ending
from wwm_tf.text.tags import OUTSIDE, Entity, Scheme, as_tag

_SAMPLE_LINES = 200
_SEPARATORS = " \t,;"
_LAST_CELL = re.compile(r'(?:^|[ \t,;])"?([^ \t,;"]+)"?[ \t,;]*$')
_INDEXED = re.compile(r"(\d+)[ \t,;](.*)")
_NEW_SENTENCE = "\n"  # Put before a line that begins one. No line of a file can hold it.
_HEADERS = ("char", "character", "text", "token", "word")
_NUMBERED = re.compile(r"(\D+|\d)\d+")  # Weibo's files give each character its position in its word.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, slots=True)
class TaggedSentence:
    text: str
    entities: tuple[Entity, ...] | None = None  # None if the file does not give them.
    scheme: Scheme = dataclasses.field(default_factory=Scheme, compare=False)
    place: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass(frozen=True)
class _Spelled:
    """A sentence as its file spells it."""

    place: str
    tokens: list[str]
    tags: list[str]


def read_sentences(file: DataFile, needs_entities: bool) -> list[TaggedSentence]:
    lines = file.lines()
    if is_json(lines):
        return _read_json(file, lines, needs_entities)
    unnumbered = _without_first_column(lines)
    if _is_tagged(unnumbered, is_expected=needs_entities):
        return _with_entities(file, _without_numbers(list(_read_columns(file, unnumbered))))
    if needs_entities:
        raise UserError(
            f"{file}: has no tags. Write a character on each line with its tag last, as in 杭 B-LOC, or JSON lines."
        )
    return _read_untagged(file, lines)


def _sample(lines: Sequence[str]) -> list[str]:
    return list(itertools.islice(filter(_has_content, lines), _SAMPLE_LINES))


def _is_tagged(lines: Sequence[str], is_expected: bool) -> bool:
    """Where plain text would do too, a sentence that merely ends like a tag must not pass for a tagged word."""
    sample = _sample(lines)
    tokens = [split[0] for split in map(_split_line, sample) if split and (is_expected or len(split[0]) < 4)]
    return 2 * len(tokens) > len(sample) and (is_expected or len(sample) > 1)


def _without_first_column(lines: Sequence[str]) -> Sequence[str]:
    """If that column numbers the tokens or the sentences. Sentences need no blank line where it numbers them."""
    sample = _sample(lines)
    numbered = [match for match in map(_INDEXED.fullmatch, sample) if match and len(match[2].strip()) > 2]
    if 4 * sum((_split_line(match[2]) or " ")[0] != " " for match in numbered) <= 3 * len(sample):
        return lines
    numbers_sentences = 2 * sum(one[1] == other[1] for one, other in itertools.pairwise(numbered)) > len(numbered)
    result, previous = [], None
    for line in lines:
        if match := _INDEXED.fullmatch(line):
            is_new = numbers_sentences and match[1] != previous
            line, previous = _NEW_SENTENCE * is_new + match[2], match[1]
        result.append(line)
    return result


def _read_untagged(file: DataFile, lines: Sequence[str]) -> list[TaggedSentence]:
    sample = _sample(lines)
    if len(sample) > 1 and 4 * sum(len(line.rstrip(_SEPARATORS)) < 2 for line in sample) >= 3 * len(sample):
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.lower().strip() not in _HEADERS]
        runs = itertools.groupby(numbered, lambda item: _has_content(item[1]) or item[1][:1] not in "\t")
        sentences = [list(run) for is_text, run in runs if is_text]  # A character a line.
        texts = [(run[0][0], "".join(line[0] + line[1:].rstrip(_SEPARATORS) for _, line in run)) for run in sentences]
    elif plain_ending(file.path) == ".csv" or (sample and "text" in sample[0].lower().strip().split("\t")):
        examples = read_texts(file, ColumnFlags(), Expected(needs_labels=False, takes_pairs=False))
        return [TaggedSentence(example.text, place=example.place) for example in examples]
    else:
        texts = list(enumerate(lines, 1))
    return [TaggedSentence(text, place=f"{file}:{number}") for number, text in texts if text.strip()]


def _has_content(line: str) -> bool:
    """A spreadsheet saves an empty row as its separators."""
    return bool(line.strip(_SEPARATORS + '"').strip())


def _split_line(line: str) -> tuple[str, str] | None:
    """A line's token and its tag, which is in the last column."""
    if not (last := _LAST_CELL.search(line, max(len(line) - 200, 0))) or not (tag := as_tag(last[1])):
        return None
    before = line[: last.start()]
    if quoted := re.match(r'"((?:[^"]|"")+)"(?=$|[ \t,;])', before):
        return quoted[1].replace('""', '"'), tag
    # The first character is the token's even if it is a separator. A line that has lost it held a space.
    token = re.match(r".[^ \t]*" if line[last.start()] in " \t" else r".[^,;]*", before.lstrip(" \t"))
    return token[0] if token else " ", tag


def _read_columns(file: DataFile, lines: Sequence[str]) -> Iterator[_Spelled]:
    sentence, has_begun = None, False
    for number, line in enumerate([*lines, ""], 1):
        is_break = not _has_content(line) or line.startswith("-DOCSTART-")
        if sentence and (is_break or line.startswith(_NEW_SENTENCE)):
            yield sentence
            sentence = None
        if is_break:
            continue
        if split := _split_line(line := line.removeprefix(_NEW_SENTENCE)):
            sentence, has_begun = sentence or _Spelled(f"{file}:{number}", [], []), True
            sentence.tokens.append(split[0])
            sentence.tags.append(split[1])
        # Before the first tag may stand a title or a header, and before a sentence a comment.
        elif sentence or not (line.startswith("# ") or not (has_begun or re.match(r"[^,;]\d*($|[ \t,;])", line))):
            raise UserError(f"{file}:{number}: expected a character and its tag, such as 杭 B-LOC, not {line[:40]!r}.")


def _without_numbers(sentences: list[_Spelled]) -> list[_Spelled]:
    tokens = [token for sentence in sentences for token in sentence.tokens]
    numbered = [token for token in tokens if _NUMBERED.fullmatch(token)]
    if 4 * len(numbered) > 3 * len(tokens) and not all(map(str.isdecimal, numbered)):
        for sentence in sentences:  # A number that stands alone followed a space.
            sentence.tokens[:] = [
                match[1] if (match := _NUMBERED.fullmatch(token)) else " " if token.isdecimal() else token
                for token in sentence.tokens
            ]
    return sentences


def _with_entities(file: DataFile, spelled: Sequence[_Spelled]) -> list[TaggedSentence]:
    scheme = Scheme.of({tag for sentence in spelled for tag in sentence.tags})
    sentences, flawed, tagged = [], [], 0
    for sentence in spelled:
        spans = scheme.entities(sentence.tags)
        marked = sum(tag != OUTSIDE for tag in sentence.tags)
        tagged += bool(marked)
        if marked > sum(span.end - span.start for span in spans):
            flawed.append(sentence.place)
        offsets = [0, *itertools.accumulate(map(len, sentence.tokens))]
        entities = tuple(Entity(offsets[span.start], offsets[span.end], span.type) for span in spans)
        sentences.append(TaggedSentence("".join(sentence.tokens), entities, scheme, sentence.place))
    if 2 * len(flawed) > tagged:
        raise UserError(f"{flawed[0]}: the tags of this and most other sentences are not BIO, BIOES or BMES.")
    if flawed:
        _log.warning(
            f"{file}: {len(flawed):,} sentences have tags that form no whole entity, the first at {flawed[0]}. "
            "Those tags count as O, as they do in strict scoring."
        )
    return sentences


def _read_json(file: DataFile, lines: Sequence[str], needs_entities: bool) -> list[TaggedSentence]:
    objects = list(file.json_objects(lines))
    if all("tokens" in entries or isinstance(entries.get("text"), list) for _, entries in objects):
        return _read_token_lists(file, objects, needs_entities)
    sentences = []
    for place, entries in objects:
        if not isinstance(text := entries.get("text"), str):
            raise UserError(f'{place}: has no "text".')
        listed = next((entries[key] for key in ("entities", "label", "labels") if entries.get(key) is not None), None)
        if listed is None and needs_entities:
            raise UserError(f'{place}: has no "entities". For a sentence without any, write "entities": [].')
        sentences.append(TaggedSentence(text, None if listed is None else _entities(place, text, listed), place=place))
    return sentences


def _read_token_lists(
    file: DataFile, objects: Sequence[tuple[str, dict[str, Any]]], needs_entities: bool
) -> list[TaggedSentence]:
    spelled = []
    for place, entries in objects:
        tokens = entries.get("tokens", entries.get("text"))
        listed = next((entries[key] for key in ("tags", "ner_tags", "labels", "label") if key in entries), None)
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise UserError(f'{place}: "tokens" must be a list of strings.')
        tags = [tag for item in listed if (tag := as_tag(str(item)))] if isinstance(listed, list) else []
        if needs_entities and not (isinstance(listed, list) and len(tags) == len(listed) == len(tokens)):
            raise UserError(f'{place}: "tags" must name one tag, such as B-LOC, for each token.')
        spelled.append(_Spelled(place, tokens, tags))
    if all(len(sentence.tags) == len(sentence.tokens) for sentence in spelled):
        return _with_entities(file, spelled)
    return [TaggedSentence("".join(sentence.tokens), place=sentence.place) for sentence in spelled]


def _entities(place: str, text: str, listed: Any) -> tuple[Entity, ...]:
    try:
        if isinstance(listed, dict):  # CLUENER's, whose ends are inclusive.
            quoted = [
                (start, last + 1, kind, words)
                for kind, mentions in listed.items()
                for words, spans in mentions.items()
                for start, last in spans
            ]
        else:
            quoted = [
                (item["start"], item["end"], item.get("type", item.get("label")), item.get("text"))
                if isinstance(item, dict)
                else (*item, None)
                for item in listed
            ]
        for start, end, kind, words in quoted:
            if not (0 <= start < end <= len(text) and text[start:end] == (words or text[start:end])):
                raise UserError(
                    f"{place}: {words or kind!r} is not at [{start}, {end}) in the text. Offsets count characters "
                    "from 0, and the end is the first character after the entity."
                )
            if not kind.strip():
                raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f'{place}: each entity needs a "start", an "end" and a "type".') from None
    return tuple(sorted({Entity(start, end, kind) for start, end, kind, _ in quoted}))

"""Reads a file that has a token on each line, with its tag in another column, as CoNLL's files do."""

import functools
import itertools
import logging
import operator
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import plain_name
from wwm_tf.readers.delimited import Record
from wwm_tf.readers.nested import name_left_out
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.tagged_tokens import TaggedTokens
from wwm_tf.text.tags import OUTSIDE, UNNAMED_TYPE, standard_tags

TOKEN_NAMES = re.compile(r"(char(acter)?|text|token|word)s?|字|字符|词")
_TAG_NAMES = re.compile(r"(label|(ner_?)?tag|ner|bio|entity|type)s?|标签|标注")
_NUMBERS, _BARE_TAGS, _BARE_TAGS_WITH_O, _TYPED_TAGS = range(1, 5)
_ID = re.compile(r"(?:sent\D*)?\d+(?:\.0)?", re.IGNORECASE)
_LIST = re.compile(r".[\s\x02,].|^\[.*\]$|^\{.*\}$")
_WITH_POSITION = re.compile(r"^(\D+|\d)\d+$")  # Weibo's files put each character's position in its word after it.

_log = logging.getLogger(__name__)


def records_of(lines: Iterable[str], sample: Sequence[str]) -> Iterator[Record]:
    """Yields the cells of each line that has any. The csv module cannot, because a token may be a quote or comma."""
    separator = next((mark for mark in "\t,;|" if 2 * sum(mark in line for line in sample) > len(sample)), "\t")

    @functools.lru_cache(1 << 16)  # Most lines recur.
    def cells_of(line: str) -> list[str]:
        if not line.strip(separator + ' \t,"').strip() or line.startswith("-DOCSTART-"):
            return []
        mark = " " if separator == "\t" and "\t" not in line.rstrip() else separator
        cells = re.findall(rf'(?:"((?:[^"]|"")+)"|([{mark}]|[^{mark}]*))[{mark}]', line.rstrip(mark + " \t") + mark)
        cells = [quoted.replace('""', '"') or plain.strip(" \t") for quoted, plain in cells]
        return list(filter(None, cells)) if mark == " " else cells

    return ((number, cells) for number, line in enumerate(lines, 1) if (cells := cells_of(line)))


def read(
    origin: str, sample: Sequence[Record], records: Iterable[Record], flags: SentenceFormat, expects_tags: bool
) -> Iterator[TaggedTokens] | None:
    """Returns the sentences in `records`, or None unless most of `sample`, their first lines, have a token and a tag.

    Unless tags are expected, the file may be plain text whose lines only end like tags. Then most tokens must be
    single characters, or the tags must include both O and one such as B-LOC.
    """
    rows = [cells for _, cells in sample]
    width = max(statistics.multimode(map(len, rows)), default=0)
    full = [cells for cells in rows if len(cells) == width]
    columns = list(zip(*full, strict=True))
    ranks = [_rank_as_tags(cells, len(sample)) for cells in columns]
    if width < 2 or not (rank := max(ranks)):
        return None
    has_lists = any(_most(map(_LIST.search, cells)) for cells in columns)
    if rank == _NUMBERS and (has_lists or not (expects_tags or flags.tag_names)):  # They may be ids or classes.
        return None
    *rivals, tag = (index for index in range(width) if ranks[index] == rank)
    header = next((cells for cells in full[:5] if _is_header(cells, tag, flags)), [])
    names = [*map(plain_name, header)] or [str(index + 1) for index in range(width)]
    tag = names.index(flagged) if (flagged := flags.column(origin, "label", names)) else tag
    others = [index for index in range(width) if index != tag]
    token = min(others, key=lambda index: (not TOKEN_NAMES.fullmatch(names[index]), _are_ids(columns[index])))
    token = names.index(flagged) if (flagged := flags.column(origin, "text", names)) else token
    has_characters = len(full) > 1 and _most(len(cell) == 1 for cell in columns[token])
    if not (expects_tags or has_characters or (rank == _TYPED_TAGS and OUTSIDE in columns[tag])):
        return None
    if rivals and not flags.label_column and tag != width - 1:
        raise UserError(f"{origin}: columns {rivals[0] + 1} and {tag + 1} both hold tags. Pass --label_column.")
    may_be_data = (len(cells) == width or len(cells[0]) < 2 or cells[-1] in columns[tag] for cells in rows)
    start = rows.index(header) + 1 if header else [*may_be_data].index(True)
    fitted = _fitted(origin, itertools.islice(records, start, None), width, token, tag)
    return _sentences(origin, names, token, tag, sample[start:], fitted)


def _sentences(
    origin: str, names: list[str], token: int, tag: int, sample: Sequence[Record], records: Iterable[Record]
) -> Iterator[TaggedTokens]:
    """Groups the tokens. Blank lines end the sentences, unless the file numbers its sentences or their tokens."""
    if not (full := [(line, cells) for line, cells in sample if len(cells) == len(names)]):
        return
    columns, first_line = list(zip(*(cells for _, cells in full), strict=True)), sample[0][0]
    others = [index for index in range(len(columns)) if index not in (token, tag)]
    has_gaps = sample[-1][0] - first_line >= len(sample)
    ids = [index for index in others if (index < token or not has_gaps) and _are_ids(columns[index])]
    repeating = [index for index in ids if _most(b in (a, "") for a, b in itertools.pairwise(columns[index]))]
    numbering = next(iter(repeating or ids), None)
    neighbours = [(one, other) for (a, one), (b, other) in itertools.pairwise(full) if b == a + 1]
    ignores_gaps = any(one[index] != other[index] for index in repeating[:1] for one, other in neighbours)
    name_left_out(origin, [names[index] for index in others if index != numbering])
    if has_positions := _most(map(_WITH_POSITION.fullmatch, columns[token]), 0.75) and not _are_ids(columns[token]):
        _log.info("%s: the number after each character is its position in a word, and is left out.", origin)
    if first_line > 1:
        _log.info("%s: the data begins on line %d.", origin, first_line)

    def keyed() -> Iterator[tuple[object, int, str, str]]:
        """Yields each token after a key that stays the same throughout its sentence."""
        sentence: object = None
        for count, (line, cells) in enumerate(records):
            if numbering is not None and (number := cells[numbering]):
                position = None if repeating else re.match(r"\d{1,18}", number)
                sentence = int(position[0]) - count if position else number
            text = cells[token] or " "
            if has_positions:  # A number that stands alone followed a space.
                text = " " if len(text) == 1 and text.isdecimal() else _WITH_POSITION.sub(r"\1", text)
            yield (ignores_gaps or line - count, sentence), line, text, cells[tag]

    for _, group in itertools.groupby(keyed(), operator.itemgetter(0)):
        _, lines, tokens, labels = zip(*group, strict=True)
        yield TaggedTokens(f"{origin}:", lines, tokens, labels)


def _fitted(origin: str, records: Iterable[Record], width: int, token: int, tag: int) -> Iterator[Record]:
    """Yields the records of tokens, each with all its columns. It skips a comment before a sentence."""
    previous = -1
    for line, cells in records:
        if cells[0][:1] == "#" and line != previous + 1 and not (len(cells) == width and standard_tags([cells[tag]])):
            continue
        if len(cells) == 1 and standard_tags(cells):  # The token was a space, and has been stripped.
            cells = [cells[0] if index == tag else "" for index in range(width)]
        elif len(cells) == width - 1 and token < tag and standard_tags([cells[tag - 1]]):
            cells = [*cells[:token], "", *cells[token:]]
        elif not max(token, tag) < len(cells) <= width:
            found = " ".join(cells)[:40]
            raise UserError(f"{origin}:{line}: expected a character and its tag in {width} columns, not {found!r}.")
        previous = line
        yield line, cells + [""] * (width - len(cells))


def _rank_as_tags(cells: Sequence[str], lines: int) -> int:
    """Ranks how likely a column is to hold the tags. The rank is 0 unless most of the lines have a tag in it."""
    tags = standard_tags({cell for cell in cells if not _LIST.search(cell)})
    if 2 * sum(cell in tags or cell.isdecimal() for cell in cells) <= lines:
        return 0
    if any(tag[2:] not in ("", UNNAMED_TYPE, label) for label, tag in tags.items()):
        return _TYPED_TAGS
    if _most(map(str.isdecimal, cells)):
        return _NUMBERS
    return _BARE_TAGS_WITH_O if OUTSIDE in tags and len({*cells}) < 2 + len(cells) // 2 else _BARE_TAGS


def _is_header(cells: list[str], tag: int, flags: SentenceFormat) -> bool:
    names = [*map(plain_name, cells)]
    is_flagged = any(name in names and not name.isdecimal() for name in flags.given.values())
    is_named = is_flagged or _TAG_NAMES.fullmatch(names[tag])
    return bool(is_named) if flags.header is None else flags.header


def _are_ids(cells: Sequence[str]) -> bool:
    """Tells whether a column holds ids. The first cell is skipped, because it may be a header."""
    return _most(map(_ID.fullmatch, filter(None, cells[1:])), 0.9)


def _most(conditions: Iterable[object], share: float = 0.5) -> bool:
    met = [*map(bool, conditions)]
    return sum(met) > share * len(met)

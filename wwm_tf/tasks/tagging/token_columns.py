"""Reads a file that has a token on each line, with its tag in another column, as CoNLL's files do."""

import dataclasses
import functools
import itertools
import logging
import operator
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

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
    """Yields the cells of each line that has any. The csv module would not do: a token may be a bare quote or comma."""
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


@dataclasses.dataclass(frozen=True)
class TokenColumns:
    """Where such a file has its tokens and its tags. Columns count from 0."""

    origin: str
    names: list[str]
    token: int
    tag: int
    sample: Sequence[Record]  # The first records, without any title or header.

    @classmethod
    def find(cls, origin: str, sample: Sequence[Record], flags: SentenceFormat, expects_tags: bool) -> Self | None:
        """Returns None unless most of the first lines have a token and a tag.

        Unless tags are expected, the file may be plain text whose lines only end like tags. Then most tokens must be
        single characters, or the tags must include both O and one such as B-LOC.
        """
        width = max(statistics.multimode(len(cells) for _, cells in sample), default=0)
        full = [cells for _, cells in sample if len(cells) == width]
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
        rows = [cells for _, cells in sample]
        may_be_data = (len(cells) == width or len(cells[0]) < 2 or cells[-1] in columns[tag] for cells in rows)
        start = rows.index(header) + 1 if header else [*may_be_data].index(True)
        return cls(origin, names, token, tag, sample[start:])

    def read(self, records: Iterable[Record]) -> Iterator[TaggedTokens]:
        """Blank lines end the sentences, unless the file numbers its sentences or the tokens of each."""
        if not (full := [(line, cells) for line, cells in self.sample if len(cells) == len(self.names)]):
            return
        columns, first_line = list(zip(*(cells for _, cells in full), strict=True)), self.sample[0][0]
        others = [index for index in range(len(columns)) if index not in (self.token, self.tag)]
        has_gaps = self.sample[-1][0] - first_line >= len(self.sample)
        ids = [index for index in others if (index < self.token or not has_gaps) and _are_ids(columns[index])]
        repeating = [index for index in ids if _most(b in (a, "") for a, b in itertools.pairwise(columns[index]))]
        numbering = next(iter(repeating or ids), None)
        neighbours = [(one, other) for (a, one), (b, other) in itertools.pairwise(full) if b == a + 1]
        ignores_gaps = any(one[index] != other[index] for index in repeating[:1] for one, other in neighbours)
        has_positions = _most(map(_WITH_POSITION.fullmatch, columns[self.token]), 0.75) and not _are_ids(
            columns[self.token]
        )

        name_left_out(self.origin, [self.names[index] for index in others if index != numbering])
        if has_positions:
            _log.info("%s: the number after each character is its position in a word, and is left out.", self.origin)
        if first_line > 1:
            _log.info("%s: the data begins on line %d.", self.origin, first_line)

        def keyed() -> Iterator[tuple[object, int, str, str]]:
            """Yields each token after a key that stays the same throughout its sentence."""
            sentence: object = None
            for count, (line, cells) in enumerate(self._fitted(records, first_line)):
                if numbering is not None and (number := cells[numbering]):
                    position = None if repeating else re.match(r"\d{1,18}", number)
                    sentence = int(position[0]) - count if position else number
                token = cells[self.token] or " "
                if has_positions:  # A number that stands alone followed a space.
                    token = " " if len(token) == 1 and token.isdecimal() else _WITH_POSITION.sub(r"\1", token)
                yield (ignores_gaps or line - count, sentence), line, token, cells[self.tag]

        for _, group in itertools.groupby(keyed(), operator.itemgetter(0)):
            _, lines, tokens, labels = zip(*group, strict=True)
            yield TaggedTokens(f"{self.origin}:", lines, tokens, labels)

    def _fitted(self, records: Iterable[Record], first_line: int) -> Iterator[Record]:
        """Yields the records of tokens, each with all its columns. A comment may stand before a sentence."""
        width, previous = len(self.names), -1
        for line, cells in records:
            may_be_comment = cells[0][:1] == "#" and line != previous + 1
            if line < first_line or (may_be_comment and not (len(cells) == width and standard_tags([cells[self.tag]]))):
                continue
            if len(cells) != width:
                if len(cells) == 1 and standard_tags(cells):  # The token was a space, and has been stripped.
                    cells = [cells[0] if index == self.tag else "" for index in range(width)]
                elif len(cells) == width - 1 and self.token < self.tag and standard_tags([cells[self.tag - 1]]):
                    cells = [*cells[: self.token], "", *cells[self.token :]]
                elif max(self.token, self.tag) < len(cells) < width:
                    cells = cells + [""] * (width - len(cells))
                else:
                    raise UserError(
                        f"{self.origin}:{line}: expected a character and its tag in {width} columns, such as "
                        f"杭 B-LOC, not {' '.join(cells)[:40]!r}."
                    )
            previous = line
            yield line, cells


def _rank_as_tags(cells: Sequence[str], lines: int) -> int:
    """Returns how sure it is that a column holds the tags, or 0 unless most of the lines have a tag in it."""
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
    """The first cell may be a header."""
    return _most(map(_ID.fullmatch, filter(None, cells[1:])), 0.9)


def _most(conditions: Iterable[object], share: float = 0.5) -> bool:
    met = [*map(bool, conditions)]
    return sum(met) > share * len(met)

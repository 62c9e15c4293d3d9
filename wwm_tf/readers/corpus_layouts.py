"""Detects the layout of a corpus's file, which says where its documents begin and end."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.cohesion import FEWEST_LINES, SHORT_TEXT_LINES, Cohesion
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import is_json

LAYOUTS = {
    "blocks": "a blank line between documents",
    "paragraphs": "one document in each file",
    "lines": "one document on each line",
    "pages": "one document in each HTML page",
    "json_lines": "JSON lines, or a JSON list",
    "table": "a table with a document in each row",
    "wikiextractor": "WikiExtractor's <doc> format",
    "pickle": "exBERT's pickled pairs",
}
DOC_TAG = re.compile(r"<doc( [^\n]*)?>|</doc>", re.IGNORECASE)
MARKDOWN_ENDINGS = (".md", ".markdown")
SAMPLED_ROWS = 50

_LINES_TO_JUDGE_ALONE = 200
_POOLED_ERROR, _SETTLED_ERROR = 0.12, 0.03
_PAGE = re.compile(r"<(!doctype html|html)\b", re.IGNORECASE)
_PAGE_END = re.compile(r"(?<=</html>)(?=$|\s*<(?:!doctype|html)\b)", re.IGNORECASE)
_LABEL = r"([A-Za-z0-9_.-]{1,12}|[\u3400-\u9fff]{1,6})"
_LABEL_AND_COMMA = re.compile(rf'^"?{_LABEL}"?,(?=.*[^\0-~])|[^\0-~].*,"?{_LABEL}"?$')
_LABEL_AND_SPACE = re.compile(r"^(__label__\S+|-?[0-9]{1,2}) ")


class _Pool:
    """Adds up the evidence of several files."""

    def __init__(self, is_very_short: bool) -> None:
        self._is_very_short, self._total, self._least_related = is_very_short, Cohesion(), (2.0, "")

    def add(self, path: str, lines: list[str]) -> None:
        if self._total.error > _SETTLED_ERROR:
            self._total += (cohesion := Cohesion.of(lines))
            self._least_related = min(self._least_related, (cohesion.score, path))
        else:
            self.check()

    def check(self) -> None:
        # No two lines of a very short document are far apart, so it may score as little as 0.24.
        is_doubtful = self._total.is_unrelated if self._is_very_short else not self._total.is_related
        if is_doubtful and self._total.error < _POOLED_ERROR:
            raise _doubt(self._least_related[1], "paragraphs")


class LayoutDetector:
    """A short file says too little about itself. So the evidence of all the short files in a corpus is pooled."""

    def __init__(self, columns: ColumnOptions) -> None:
        self._columns = columns
        self._pools = {is_very_short: _Pool(is_very_short) for is_very_short in (False, True)}

    def detect(self, path: str, ending: str, sample: list[str], is_only_file: bool) -> str:
        """`sample` has the file's first lines, stripped."""
        lines = list(filter(None, sample))
        head = lines[:SAMPLED_ROWS]
        if any(DOC_TAG.fullmatch(line) for line in head[:10]):  # Ten lines leave room for a title.
            return "wikiextractor"
        if ending in tables.JSON_ENDINGS or is_json(head) or re.match(r'\[\s*"[^"]*",\s*"', "".join(head[:3])):
            return "json_lines"
        if ending in MARKDOWN_ENDINGS and any(re.match("#{1,6} ", line) for line in lines):
            return "paragraphs"
        if ending in (".html", ".htm", ".xhtml"):
            return "pages"
        if head and self._is_table(ending, head):
            return "table"
        if any(map(_PAGE.match, head[:3])):  # An address or an XML declaration may come first.
            return "pages"
        if _has_labels(head, _LABEL_AND_SPACE):
            raise UserError(
                f"{path}: each line seems to start with a label, as in {head[0][:20]!r}. Put a tab after the label, "
                "or pass --input_layout=lines or blocks to read it as text."
            )
        return self._layout_of_plain_text(path, sample, lines, is_only_file)

    def _layout_of_plain_text(self, path: str, sample: list[str], lines: list[str], is_only_file: bool) -> str:
        blocks = [len(list(block)) for has_text, block in itertools.groupby(sample, bool) if has_text]
        # If most blocks have one line, the blank lines separate the paragraphs of one document.
        layout = "paragraphs" if 2 * blocks.count(1) > len(blocks) else "blocks"
        is_one_document = layout == "paragraphs" or len(blocks) == 1
        if len(set(lines)) < FEWEST_LINES:
            return layout
        if not is_one_document and len(lines) < _LINES_TO_JUDGE_ALONE * len(blocks):
            # The blank lines may be only a gap under a title, or empty rows in a list.
            in_long_blocks = sum(size for size in blocks if size >= SHORT_TEXT_LINES)
            if 2 * in_long_blocks > len(lines) >= _LINES_TO_JUDGE_ALONE and Cohesion.of(lines).is_unrelated:
                raise _doubt(path, layout)
        elif not is_only_file and len(lines) < _LINES_TO_JUDGE_ALONE:
            self._pools[len(lines) < SHORT_TEXT_LINES].add(path, lines)
        elif (cohesion := Cohesion.of(lines)).is_unrelated and is_one_document and len(lines) >= SHORT_TEXT_LINES:
            return "lines"
        elif not cohesion.is_related:
            raise _doubt(path, layout)
        return layout

    def finish(self) -> None:
        """Raises UserError if the short files, taken together, do not look like documents."""
        for pool in self._pools.values():
            pool.check()

    def _is_table(self, ending: str, head: list[str]) -> bool:
        tabs = [line.count("\t") for line in head]
        is_named = ending == ".csv" or (ending == ".tsv" and (any(tabs) or self._columns.is_header(head[:1])))
        has_tabs = len(head) > 5 and any(count and 10 * tabs.count(count) > 9 * len(head) for count in set(tabs))
        is_quoted = len(head) > 5 and all(line[0] == line[-1] == '"' for line in head)
        has_labels = _has_labels(head, _LABEL_AND_COMMA)
        if is_named or has_tabs or is_quoted or has_labels or self._columns.header is not None:
            return True
        return tables.starts_with_header(head, self._columns)


def separated_pages(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines that are not blank, and an empty one between two pages of HTML."""
    previous = ""
    for line in filter(None, lines):
        if _PAGE.match(line) and not previous.lower().startswith(("<!", "<?xml")):  # The last page was left open.
            yield ""
        first, *later = _PAGE_END.split(previous := line)
        yield first
        for part in later:
            yield from ("", part.lstrip())


def _has_labels(head: list[str], pattern: re.Pattern[str]) -> bool:
    """Tells whether nearly every line has one of a few short labels beside its text."""
    found = (pattern.search(line if len(line) < 60 else line[:30] + line[-30:]) for line in head)
    labels = collections.Counter(match[match.lastindex or 0] for match in found if match)
    return len(head) > 5 and 10 * labels.total() > 9 * len(head) and 3 * len(labels) <= len(head)


def _doubt(path: str, layout: str) -> UserError:
    return UserError(
        f"{path}: cannot tell whether its lines belong together. Pass --input_layout=lines if each line is a text of "
        f"its own, or --input_layout={layout} for {LAYOUTS[layout]}."
    )

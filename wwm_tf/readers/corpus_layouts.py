"""Detects the layout of a corpus's file, which says where its documents begin and end."""

import collections
import itertools
import re

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.cohesion import FEWEST_LINES, Cohesion
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import is_json

LAYOUTS = {
    "blocks": "a blank line between documents",
    "paragraphs": "one document in each file",
    "lines": "one document on each line",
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
_LABEL = re.compile(r'^"?([A-Za-z0-9_.-]{1,12})"?,(?=.*[^\0-~])|[^\0-~].*,"?([A-Za-z0-9_.-]{1,12})"?$')


class LayoutDetector:
    """A short file says too little about itself. So the evidence of all the short files in a corpus is pooled."""

    def __init__(self, columns: ColumnOptions) -> None:
        self._columns = columns
        self._pooled, self._least_related = Cohesion(), (2.0, "")

    def detect(self, path: str, ending: str, sample: list[str], is_only_file: bool) -> str:
        """`sample` has the file's first lines, stripped."""
        lines = list(filter(None, sample))
        head = lines[:SAMPLED_ROWS]
        if any(DOC_TAG.fullmatch(line) for line in head[:10]):  # Ten lines leave room for a title.
            return "wikiextractor"
        if ending in tables.JSON_ENDINGS or is_json(head) or re.match(r'\[\s*"[^"]*",\s*"', "".join(head[:3])):
            return "json_lines"
        if _is_page(ending, lines):
            return "paragraphs"
        if head and self._is_table(ending, head):
            return "table"
        blocks = [len(list(block)) for has_text, block in itertools.groupby(sample, bool) if has_text]
        # If most blocks have one line, the blank lines separate the paragraphs of one document.
        layout = "paragraphs" if 2 * blocks.count(1) > len(blocks) else "blocks"
        is_one_document = layout == "paragraphs" or len(blocks) == 1
        if len(lines) < (FEWEST_LINES if is_one_document else _LINES_TO_JUDGE_ALONE * max(len(blocks), 1)):
            return layout
        if not is_only_file and len(lines) < _LINES_TO_JUDGE_ALONE:
            self._pool(path, lines)
        elif (cohesion := Cohesion.of(lines)).is_unrelated and is_one_document:
            return "lines"
        elif not cohesion.is_related:
            raise _doubt(path, layout)
        return layout

    def finish(self) -> None:
        """Raises UserError if the short files, taken together, do not look like documents."""
        if self._pooled.error < _POOLED_ERROR and not self._pooled.is_related:
            raise _doubt(self._least_related[1], "paragraphs")

    def _pool(self, path: str, lines: list[str]) -> None:
        if self._pooled.error > _SETTLED_ERROR:
            self._pooled += (cohesion := Cohesion.of(lines))
            self._least_related = min(self._least_related, (cohesion.score, path))
        else:
            self.finish()

    def _is_table(self, ending: str, head: list[str]) -> bool:
        tabs = [line.count("\t") for line in head]
        is_named = ending == ".csv" or (ending == ".tsv" and (any(tabs) or self._columns.is_header(head[:1])))
        has_tabs = len(head) > 5 and any(count and 10 * tabs.count(count) > 9 * len(head) for count in set(tabs))
        if is_named or has_tabs or self._columns.header is not None or _has_labels(head):
            return True
        return tables.starts_with_header(head, self._columns)


def _is_page(ending: str, lines: list[str]) -> bool:
    """Tells whether the file is one page of HTML or Markdown, whose blank lines do not separate documents."""
    if ending in MARKDOWN_ENDINGS:
        return any(re.match("#{1,6} ", line) for line in lines)
    if ending in (".html", ".htm", ".xhtml"):
        return True
    return bool(lines and _PAGE.match(lines[0])) and "".join(lines).lower().count("<html") <= 1


def _has_labels(head: list[str]) -> bool:
    """Tells whether a comma separates one of a few short labels from the text of nearly every line."""
    found = (_LABEL.search(line if len(line) < 60 else line[:30] + line[-30:]) for line in head)
    labels = collections.Counter(match[1] or match[2] for match in found if match)
    return len(head) > 5 and 10 * labels.total() > 9 * len(head) and 3 * len(labels) <= len(head)


def _doubt(path: str, layout: str) -> UserError:
    return UserError(
        f"{path}: cannot tell whether its lines belong together. Pass --input_layout=lines if each line is a text of "
        f"its own, or --input_layout={layout} for {LAYOUTS[layout]}."
    )

"""Reads corpora in the layouts that people have, as one stream of lines and document ends."""

import collections
import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator

from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.readers.lines import plain_ending, read_lines
from wwm_tf.readers.pickled_pairs import read_pairs

LAYOUTS = {
    "blocks": "a blank line between documents",
    "paragraphs": "a document a file",
    "lines": "a document a line",
    "json_lines": "JSON lines",
    "wikiextractor": "WikiExtractor's <doc> format",
    "pickle": "exBERT's pickled pairs",
}
END_OF_DOCUMENT = ""  # In a stream of lines, which otherwise holds no empty one.

_TEXT_FIELDS = ("text", "content")
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
_DOC_TAG = re.compile(r"<doc( [^\n]*)?>|</doc>", re.IGNORECASE)
_SAMPLE_CHARACTERS = 1_000_000  # A file's layout is told from this much of it.


@dataclasses.dataclass
class Corpus:
    paths_by_pattern: dict[str, list[str]]
    encoding: str = "utf-8"
    layout: str = "auto"
    text_field: str | None = None
    # Filled in by reading:
    layouts_read: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    empty_paths: list[str] = dataclasses.field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.paths_by_pattern.values() for path in paths]

    def read(self, on_progress: Callable[[int], object] = lambda stored_bytes: None) -> Iterator[str]:
        """Every line of text, with END_OF_DOCUMENT after each document, perhaps more than once."""
        bytes_before = 0

        def report(position: int) -> None:
            on_progress(bytes_before + position)

        for pattern, paths in self.paths_by_pattern.items():
            has_text = False
            for path in paths:
                layout, lines = self._open(path, report)
                lines = itertools.dropwhile(lambda line: line == END_OF_DOCUMENT, lines)
                if first := next(lines, None):
                    has_text = True
                    self.layouts_read[layout] += 1
                    yield from itertools.chain([first], lines, [END_OF_DOCUMENT])
                else:
                    self.empty_paths.append(path)
                bytes_before += files.size(path)
                report(0)
            if not has_text:
                raise UserError(f"{paths[0] if len(paths) == 1 else pattern}: holds no text.")

    def _open(self, path: str, on_progress: Callable[[int], None]) -> tuple[str, Iterator[str]]:
        if self.layout == "pickle" or (self.layout == "auto" and path.lower().endswith((".pkl", ".pickle"))):
            return "pickle", (line for halves in read_pairs(path) for line in (*halves, END_OF_DOCUMENT))
        rest = map(str.strip, read_lines(path, self.encoding, on_progress))
        sample, characters = [], 0
        while characters < _SAMPLE_CHARACTERS and (line := next(rest, None)) is not None:
            sample.append(line)
            characters += len(line) + 1
        layout = _detect_layout(path, sample) if self.layout == "auto" else self.layout
        lines = itertools.chain(sample, rest)
        match layout:
            case "paragraphs":
                return layout, filter(None, lines)
            case "lines":
                return layout, (item for line in lines for item in (line, END_OF_DOCUMENT))
            case "json_lines":
                return layout, _json_documents(path, lines, self.text_field)
            case "wikiextractor":
                return layout, _tagged_documents(path, lines)
        return layout, lines


def find_files(patterns: str, excluded: Collection[str] = ()) -> dict[str, list[str]]:
    """The files of each comma-separated path, folder or glob. A file that two of them name counts once."""
    outputs = {files.canonical(path) for path in excluded}
    seen: set[str] = set()
    found = {}
    for pattern in files.split_list(patterns) or [patterns]:
        matches = [path for path in files.matching(pattern) if files.canonical(path) not in outputs]
        if not matches:
            raise UserError(f"{pattern}: no such file." if pattern else "--input_file is empty.")
        if new := [path for path in matches if files.canonical(path) not in seen]:
            found[pattern] = new
            seen.update(map(files.canonical, new))
    return found


def _detect_layout(path: str, sample: list[str]) -> str:
    head = list(itertools.islice(filter(None, sample), 10))  # Ten lines leave room for a title.
    if any(_DOC_TAG.fullmatch(line) for line in head):
        return "wikiextractor"
    if re.match(r'\[\s*\{\s*"', "".join(line[:80] for line in head)):
        raise UserError(f"{path}: is one JSON array. Give one object a line, as jq -c '.[]' writes them.")
    looks_like_json = sum(re.match(r'\{\s*"', line) is not None for line in head)
    if plain_ending(path) in _JSON_ENDINGS or 2 * looks_like_json >= max(len(head), 1):
        return "json_lines"
    blocks = [len(list(lines)) for has_text, lines in itertools.groupby(sample, bool) if has_text]
    # Where most blocks are one line, blank lines only part the paragraphs of one document.
    return "paragraphs" if 2 * blocks.count(1) > len(blocks) else "blocks"


def _tagged_documents(path: str, lines: Iterable[str]) -> Iterator[str]:
    opened_at = None
    for number, line in enumerate(lines, 1):
        if line.startswith("<") and _DOC_TAG.fullmatch(line):
            opened_at = None if line.startswith("</") else number
            yield END_OF_DOCUMENT
        elif line:
            yield line
    if opened_at:
        raise UserError(f"{path}:{opened_at}: this <doc> is never closed. The file was cut short.")


def _json_documents(path: str, lines: Iterable[str], text_field: str | None) -> Iterator[str]:
    names = (text_field.lower(),) if text_field else _TEXT_FIELDS
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise UserError(
                f"{path}:{number}: not a whole JSON object. Give one object a line, or, if this file is "
                "plain text, pass --input_layout=blocks."
            )
        fields = {key.strip().lower(): value for key, value in record.items()}
        name = next((name for name in names if name in fields), None)
        if name is None:
            raise UserError(
                f'{path}:{number}: no "{names[0]}" field among {some_of(record, 8)}. Name it with --text_field.'
            )
        text = "" if fields[name] is None else fields[name]
        parts = text if isinstance(text, list) else [text]
        if not all(isinstance(part, str) for part in parts):
            raise UserError(f'{path}:{number}: "{name}" is neither text nor a list of texts.')
        yield from filter(None, map(str.strip, re.split("[\r\n]", "\n".join(parts))))
        yield END_OF_DOCUMENT

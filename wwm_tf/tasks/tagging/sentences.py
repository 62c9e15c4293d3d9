"""Reads sentences, with or without entities. A file may have a token on each line, or be a table or plain text."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from wwm_tf.errors import UserError
from wwm_tf.readers import tables
from wwm_tf.readers.data_file import DataFile, is_json
from wwm_tf.tasks.tagging import sentence_rows, token_columns
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence, joined, sentences_of

MAX_TOKEN_LINES = 50_000_000
_MIN_LINES_TO_DOUBT = 20


def read_sentences(file: DataFile, needs_entities: bool, flags: SentenceFormat | None = None) -> list[TaggedSentence]:
    """Reads a whole file. Without `needs_entities`, it may also be plain text, with a sentence on each line."""
    file.check_size(MAX_TOKEN_LINES)
    return file.hold(_read(file, needs_entities, flags or SentenceFormat()))


def _read(file: DataFile, needs_entities: bool, flags: SentenceFormat) -> Iterable[TaggedSentence]:
    if flags.predict_layout and not needs_entities and file.json_lines is not None:
        raise UserError(f"{file}: --predict_layout applies only to text files. Leave it out.")
    layout, is_text = None if needs_entities else flags.predict_layout, file.ending not in tables.BINARY_ENDINGS
    head, lines = tables.peek(file.each_line() if is_text else (), tables.SAMPLE_ROWS, lambda line: bool(line.strip()))
    sample = [line for line in head if line.strip()]
    if is_text and layout == "lines":
        return _untagged(file, enumerate(lines, 1))
    if file.ending not in (".parquet", *tables.JSON_ENDINGS) and not is_json(head):
        if is_text:
            first, records = [*token_columns.records_of(head, sample)], token_columns.records_of(lines, sample)
        else:
            records = ((line, [*map(str.strip, cells)]) for line, cells in tables.sheet_records(file.path))
            first, records = tables.peek(records, tables.SAMPLE_ROWS)
        if tagged := token_columns.read(file.path, first, records, flags, needs_entities):
            return sentences_of(tagged, flags.numbered_tags)
    if is_text and layout == "columns":
        return _untagged(file, _joined_lines(lines))
    longer = sum(len(line.strip(" \t,")) > 1 for line in sample)
    if not needs_entities and len(sample) >= _MIN_LINES_TO_DOUBT and 10 * longer < len(sample):
        raise UserError(
            f"{file}: nearly every line is one character. Pass --predict_layout=columns to join the lines up to each "
            "blank one into a sentence, or --predict_layout=lines to tag each line by itself."
        )
    file.check_size()
    tag_rows = sum("\t" in line and sentence_rows.are_tags(line.split("\t")[-1]) for line in sample)
    may_be_lines = not (needs_entities or 2 * tag_rows > len(sample) or file.ending in tables.ENDINGS)
    if may_be_lines and sample and "\t" not in sample[0] and not flags.is_header(re.split("[,;|]", sample[0])):
        # The column flags are meant for the labelled files.
        flags = dataclasses.replace(flags, text_column=None, label_column=None, header=None)
    table = tables.read_table(file, flags, may_be_lines, lines=lines, keeps_indents=True)
    if table.kind == "lines":
        return _untagged(file, ((row.line, row.fields["1"]) for row in table.rows))
    return sentence_rows.read(table, needs_entities, flags)


def _untagged(file: DataFile, texts: Iterable[tuple[int, str]]) -> Iterator[TaggedSentence]:
    return (TaggedSentence(text, place=f"{file}:{number}") for number, text in texts if text.strip())


def _joined_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    numbered = ((number, line.rstrip("\t")) for number, line in enumerate(lines, 1))
    for has_tokens, group in itertools.groupby(numbered, lambda item: bool(item[1])):
        numbers, tokens = zip(*group, strict=True)
        if has_tokens:
            has_header = numbers[0] == 1 and len(tokens[0]) > 1 and token_columns.TOKEN_NAMES.fullmatch(tokens[0])
            yield numbers[0], joined(tokens[1:] if has_header else tokens)[0]

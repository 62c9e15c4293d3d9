"""Streams texts through a model, and writes a line of JSON for each."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from wwm_tf import catalog
from wwm_tf.checkpoints.options import MODEL_HELP
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.options import REQUIRED, Need, option, require
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.serving.options import LoadOptions, MethodOptions

if TYPE_CHECKING:
    from wwm_tf.readers.labelled_texts import LabelledText
    from wwm_tf.serving.model import Model

_PROBABILITIES_AT_ONCE = 1_000_000

_METHODS = (*(task.method for task in catalog.tasks().values()), "embed", "fill_mask")  # In order of preference.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions, MethodOptions, LoadOptions):
    model: str = option(REQUIRED, f"{MODEL_HELP} Or a quantised export.", positional=True)
    input_file: str = option("-", "A text on each line, JSON lines, or a table. - is standard input.", positional=True)
    output_file: str = option("-", "Where the results go. - is standard output.")
    task: str | None = option(None, "By default that of the model's head, or else embed.", choices=_METHODS)
    input_encoding: str = option("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")


def run(options: Options) -> None:
    file = DataFile(files.STANDARD_INPUT if options.input_file == "-" else options.input_file, options.input_encoding)
    from wwm_tf.serving.model import Model
    from wwm_tf.tasks.scores import as_json

    with _output(options.output_file) as output, contextlib.redirect_stdout(sys.stderr):
        model = Model(options.model, options)
        task = options.task or next(name for name in _METHODS if name in model.methods)
        model.check_has(task)
        require(options, "pooling", Need("--task=embed", lambda _: task == "embed"))
        require(options, "top_k", Need("--task=fill_mask", lambda _: task == "fill_mask"))
        processor = model.processor if task not in ("embed", "fill_mask") else None
        takes_pairs = processor.takes_pairs if processor else False
        require(options, "text_b_column", Need("a task that takes two texts", lambda _: takes_pairs is not False))
        names = processor.text_keys if processor else ("text",)
        expected = Expected(
            False,
            processor.classes if processor else (),
            takes_pairs,
            are_questions="question" in names,
            reads_labels=False,
        )
        empty = 0
        for group in _groups(file, model, expected, options):
            for example, result in _located_results(model, task, group, options):
                given = {"line": example.line} | ({} if example.id is None else {"id": example.id})
                output.write(as_json(given | dict(zip(names, _texts(example), strict=False)) | result).encode())
                empty += example.is_empty
            output.flush()
        if empty:
            _log.warning(f"{file}: {empty:,} of its rows have no text. Their results are null.")


def _groups(file: DataFile, model: "Model", expected: Expected, options: Options) -> Iterator[list["LabelledText"]]:
    """Yields the examples as they come. A file is sampled first, but a pipe's first line must tell its format."""
    from wwm_tf.readers import grouping, labelled_texts, lines, tables, unknown_text

    sample_size = 1 if lines.is_pipe(file.path) else tables.SAMPLE_ROWS
    examples = labelled_texts.each_text(file, options, expected, sample_size)
    seen: list[str] = []
    for group in grouping.as_they_come(examples, _PROBABILITIES_AT_ONCE // max(len(model.labels), 1)):
        if len(seen) < unknown_text.SAMPLED_TEXTS:
            seen += (example.text for example in group)
            unknown_text.refuse_mostly_unknown(file, seen, model.tokenizer)
        yield group


def _texts(example: "LabelledText") -> tuple[str, ...]:
    return (example.text,) if example.text_b is None else (example.text, example.text_b)


def _located_results(
    model: "Model", task: str, group: Sequence["LabelledText"], options: Options
) -> Iterator[tuple["LabelledText", dict[str, Any]]]:
    """If the model refuses a text, those before it are still answered, and its line is named."""
    try:
        sides = list(zip(*(_texts(example) for example in group if not example.is_empty), strict=True))
        keys, values = _results(model, task, sides or [()], options)
        for item in group:
            yield item, dict.fromkeys(keys) if item.is_empty else dict(zip(keys, next(values), strict=True))
    except UserError as error:
        if not (middle := len(group) // 2):
            raise UserError(f"{group[0].place}: {error}") from None
        for half in (group[:middle], group[middle:]):
            yield from _located_results(model, task, half, options)


def _results(
    model: "Model", task: str, sides: Sequence[Sequence[str]], options: Options
) -> tuple[Sequence[str], Iterator[Iterable[Any]]]:
    """Returns the keys of a result, and each text's values for them."""
    if task == "embed":
        return ["embedding"], zip(model.embed(sides[0], options.pooling).astype(float).round(6).tolist())
    if task == "fill_mask":
        return ["masks"], zip(
            [list(map(vars, mask)) for mask in found] for found in model.fill_mask(sides[0], options.top_k)
        )
    return model.processor.result_keys, map(model.processor.result_values, model.predict(*sides) if sides[0] else ())


def _output(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path == "-":
        return contextlib.nullcontext(sys.stdout.buffer)
    return staging.new_file(staging.checked_output(path))

"""Streams texts through a model, and writes a line of JSON for each."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.options import Need, option, require
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import DataFile
from wwm_tf.serving.options import PredictionOptions

if TYPE_CHECKING:
    from wwm_tf.serving.json_methods import JsonMethod
    from wwm_tf.serving.model import Model

_PROBABILITIES_AT_ONCE = 1_000_000

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions, PredictionOptions):
    input_file: str = option("-", "A text on each line, JSON lines, or a table. - is standard input.", positional=True)
    output_file: str = option("-", "Where the results go. - is standard output.")
    input_encoding: str = option("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")


def run(options: Options) -> None:
    file = DataFile(files.STANDARD_INPUT if options.input_file == "-" else options.input_file, options.input_encoding)
    from wwm_tf.serving.json_methods import JsonMethod
    from wwm_tf.serving.model import Model
    from wwm_tf.tasks.scores import as_json

    with _output(options.output_file) as output, contextlib.redirect_stdout(sys.stderr):
        method = JsonMethod.of(model := Model(options.model, options), options)
        require(
            options, "text_b_column", Need("a task that takes two texts", lambda _: method.takes_pairs is not False)
        )
        empty = 0
        for group in _groups(file, model, method, options):
            for result in _located_results(method, group):
                output.write(as_json(result).encode())
            empty += sum(example.is_empty for example in group)
            output.flush()
        if empty:
            _log.warning(f"{file}: {empty:,} of its rows have no text. Their results are null.")


def _groups(file: DataFile, model: "Model", method: "JsonMethod", options: Options) -> Iterator[list[Any]]:
    """Yields the examples as they come. A file is sampled first, but a pipe's first line must tell its format."""
    from wwm_tf.readers import grouping, lines, tables, unknown_text

    examples = method.each_input(file, options, 1 if lines.is_pipe(file.path) else tables.SAMPLE_ROWS)
    seen: list[str] = []
    for group in grouping.as_they_come(examples, _PROBABILITIES_AT_ONCE // max(len(model.labels), 1)):
        if len(seen) < unknown_text.SAMPLED_TEXTS:
            seen += (example.text or example.text_b or "" for example in group)
            unknown_text.refuse_mostly_unknown(file, seen, model.tokenizer)
        yield group


def _located_results(method: "JsonMethod", group: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """If the model refuses a text, those before it are still answered, and its line is named."""
    try:
        yield from method.results(group)
    except UserError as error:
        if not (middle := len(group) // 2):
            raise UserError(f"{group[0].place}: {error}") from None
        for half in (group[:middle], group[middle:]):
            yield from _located_results(method, half)


def _output(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path == "-":
        return contextlib.nullcontext(sys.stdout.buffer)
    return staging.new_file(staging.checked_output(path))

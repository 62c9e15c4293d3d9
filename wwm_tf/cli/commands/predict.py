"""Streams texts through a model, and writes a line of JSON for each."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    from wwm_tf.serving.model import Model

_PROBABILITIES_AT_ONCE = 1_000_000

_PLAIN_METHODS = {"embed": "embedding", "fill_mask": "masks", "similarity": "similarity"}  # With their results' keys.
_HEAD_METHODS = [task.method for task in catalog.tasks().values() if task.method not in _PLAIN_METHODS]
_METHODS = (*_HEAD_METHODS, *_PLAIN_METHODS)  # In order of preference.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions, MethodOptions, LoadOptions):
    model: str = option(REQUIRED, f"{MODEL_HELP} Or a quantised export.", positional=True)
    input_file: str = option("-", "A text on each line, JSON lines, or a table. - is standard input.", positional=True)
    output_file: str = option("-", "Where the results go. - is standard output.")
    task: str | None = option(None, "By default that of the model's head, or else embed.", choices=_METHODS)
    input_encoding: str = option("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")


@dataclasses.dataclass(frozen=True)
class _Method:
    """How one of a model's methods reads its inputs and gives its results."""

    each_input: Callable[[DataFile, ColumnOptions, int], Iterator[Any]]
    arguments: Callable[[Any], tuple[Any, ...]]  # An input's values for the `text_keys`.
    text_keys: Sequence[str]
    result_keys: Sequence[str]
    compute: Callable[..., Iterable[Iterable[Any]]]  # Takes a list for each argument, and returns each result's values.
    takes_pairs: bool | None


def run(options: Options) -> None:
    file = DataFile(files.STANDARD_INPUT if options.input_file == "-" else options.input_file, options.input_encoding)
    from wwm_tf.serving.model import Model
    from wwm_tf.tasks.scores import as_json

    with _output(options.output_file) as output, contextlib.redirect_stdout(sys.stderr):
        model = Model(options.model, options)
        task = options.task or next(name for name in _METHODS if name in model.methods)
        model.check_has("embed" if task == "similarity" else task)
        require(options, "pooling", Need("--task=embed or similarity", lambda _: task in ("embed", "similarity")))
        require(options, "normalize", Need("--task=embed", lambda _: task == "embed"))
        require(options, "top_k", Need("--task=fill_mask", lambda _: task == "fill_mask"))
        method = _plain_method(model, task, options) if task in _PLAIN_METHODS else _head_method(model)
        takes_pairs = method.takes_pairs is not False
        require(options, "text_b_column", Need("a task that takes two texts", lambda _: takes_pairs))
        empty = 0
        for group in _groups(file, model, method, options):
            for example, result in _located_results(method, group):
                given = {"line": example.line} | ({} if example.id is None else {"id": example.id})
                texts = dict(zip(method.text_keys, method.arguments(example), strict=False))
                output.write(as_json(given | texts | result).encode())
                empty += example.is_empty
            output.flush()
        if empty:
            _log.warning(f"{file}: {empty:,} of its rows have no text. Their results are null.")


def _head_method(model: "Model") -> _Method:
    processor = model.processor

    def compute(*columns: Sequence[Any]) -> Iterable[Iterable[Any]]:
        return map(processor.result_values, model.predict_each(zip(*columns, strict=True)))

    keys = (processor.text_keys, processor.result_keys)
    return _Method(processor.each_input, processor.arguments, *keys, compute, processor.takes_pairs)


def _plain_method(model: "Model", task: str, options: Options) -> _Method:
    from wwm_tf.readers.labelled_texts import each_text

    takes_pairs = task == "similarity"

    def each_input(file: DataFile, columns: ColumnOptions, sample_size: int) -> Iterator[Any]:
        return each_text(file, columns, Expected(False, (), takes_pairs, reads_labels=False), sample_size)

    def arguments(given: Any) -> tuple[str, ...]:
        return (given.text, given.text_b) if takes_pairs else (given.text,)

    def compute(*texts: Sequence[str]) -> Iterable[Iterable[Any]]:
        if task == "fill_mask":
            return zip([list(map(vars, mask)) for mask in found] for found in model.fill_mask(texts[0], options.top_k))
        if takes_pairs:
            values = model.similarity(texts[0], texts[1], options.pooling)
        else:
            values = model.embed(texts[0], options.pooling, options.normalize)
        return zip(values.astype(float).round(6).tolist())

    return _Method(each_input, arguments, ("text", "text_b"), [_PLAIN_METHODS[task]], compute, takes_pairs)


def _groups(file: DataFile, model: "Model", method: _Method, options: Options) -> Iterator[list[Any]]:
    """Yields the examples as they come. A file is sampled first, but a pipe's first line must tell its format."""
    from wwm_tf.readers import grouping, lines, tables, unknown_text

    examples = method.each_input(file, options, 1 if lines.is_pipe(file.path) else tables.SAMPLE_ROWS)
    seen: list[str] = []
    for group in grouping.as_they_come(examples, _PROBABILITIES_AT_ONCE // max(len(model.labels), 1)):
        if len(seen) < unknown_text.SAMPLED_TEXTS:
            seen += (example.text or example.text_b or "" for example in group)
            unknown_text.refuse_mostly_unknown(file, seen, model.tokenizer)
        yield group


def _located_results(method: _Method, group: Sequence[Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """If the model refuses a text, those before it are still answered, and its line is named."""
    try:
        columns = list(zip(*(method.arguments(example) for example in group if not example.is_empty), strict=True))
        keys, values = method.result_keys, iter(method.compute(*columns) if columns else ())
        for item in group:
            yield item, dict.fromkeys(keys) if item.is_empty else dict(zip(keys, next(values), strict=True))
    except UserError as error:
        if not (middle := len(group) // 2):
            raise UserError(f"{group[0].place}: {error}") from None
        for half in (group[:middle], group[middle:]):
            yield from _located_results(method, half)


def _output(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path == "-":
        return contextlib.nullcontext(sys.stdout.buffer)
    return staging.new_file(staging.checked_output(path))

"""Streams texts through a model, and writes a line of JSON for each."""

import contextlib
import dataclasses
import logging
import sys
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any

import wwm_tf
from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, Need, flag, require, subset
from wwm_tf.cli.shared_flags import MODEL_HELP, DescriptionFlags, TableFlags
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.readers.data_file import DataFile
from wwm_tf.serving import methods

if TYPE_CHECKING:
    from wwm_tf.readers.labelled_texts import LabelledText
    from wwm_tf.serving.model import Model

_PROBABILITIES_AT_ONCE = 1_000_000
_RESULT_FIELDS = {
    "classify": ("label", "probability", "probabilities"),
    "answer": ("answer", "start", "end", "probability"),
    "tag": ("entities",),
    "embed": ("embedding",),
    "fill_mask": ("masks",),
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    model: str = flag(REQUIRED, f"{MODEL_HELP} Or a quantised export.", positional=True)
    input_file: str = flag("-", "A text on each line, JSON lines, or a table. - is standard input.", positional=True)
    output_file: str = flag("-", "Where the results go. - is standard output.")
    task: str | None = flag(None, "By default that of the model's head, or else embed.", choices=methods.ALL)
    input_encoding: str = flag("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")
    pooling: str | None = flag(
        None,
        "How token vectors are pooled. By default as a sentence-transformers model says, or else by the mean.",
        choices=methods.POOLINGS,
    )
    top_k: int = flag(5, "How many candidates fill_mask gives.", least=1)
    max_seq_length: int | None = flag(None, "Tokens in a row. By default as the head was trained, or 512.", least=5)
    precision: str = flag("float32", "Of the matrix products.", choices=PRECISIONS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(TableFlags, DescriptionFlags, _OwnFlags):
    pass


def run(flags: Flags) -> None:
    file = DataFile(files.STANDARD_INPUT if flags.input_file == "-" else flags.input_file, flags.input_encoding)
    startup.import_tensorflow(uses_gpus=True)
    from wwm_tf.serving import quantized
    from wwm_tf.tasks.fine_tuning.scores import as_json

    with _output(flags.output_file) as output, contextlib.redirect_stdout(sys.stderr):
        described_by = dataclasses.asdict(subset(DescriptionFlags, flags))
        model = wwm_tf.load(flags.model, max_seq_length=flags.max_seq_length, precision=flags.precision, **described_by)
        task = flags.task or next(name for name in methods.ALL if name in model.methods)
        model.check_has(task)
        require(flags, "pooling", Need("--task=embed", lambda _: task == "embed"))
        require(flags, "top_k", Need("--task=fill_mask", lambda _: task == "fill_mask"))
        require(flags, "text_b_column", Need("a task that takes two texts", lambda _: task in ("classify", "answer")))
        if quantized.find(flags.model):
            with startup.muted():  # LiteRT announces its kernels at the first call.
                model.embed("")
        empty = 0
        for group in _groups(file, model, task, flags):
            for example, result in _located_results(model, task, group, flags):
                names = ("question",) if task == "answer" else ("text", "text_b")
                given = {"line": example.line} | ({} if example.id is None else {"id": example.id})
                output.write(as_json(given | dict(zip(names, _texts(example), strict=False)) | result).encode())
                empty += example.is_empty
            output.flush()
        if empty:
            _log.warning(f"{file}: {empty:,} of its rows have no text. Their results are null.")


def _groups(file: DataFile, model: "Model", task: str, flags: Flags) -> Iterator[list["LabelledText"]]:
    """Yields the examples as they come. A file is sampled first, but a pipe's first line must tell its format."""
    from wwm_tf.readers import grouping, labelled_texts, lines, tables, unknown_text
    from wwm_tf.readers.columns import ColumnFlags, Expected

    labels, takes_pairs = (model.labels, model.takes_pairs) if task == "classify" else ((), task == "answer")
    expected = Expected(False, labels, takes_pairs, are_questions=task == "answer", reads_labels=False)
    sample_size = 1 if lines.is_pipe(file.path) else tables.SAMPLE_ROWS
    examples = labelled_texts.each_text(file, subset(ColumnFlags, flags), expected, sample_size)
    seen: list[str] = []
    for group in grouping.as_they_come(examples, _PROBABILITIES_AT_ONCE // max(len(model.labels), 1)):
        if len(seen) < unknown_text.SAMPLED_TEXTS:
            seen += (example.text for example in group)
            unknown_text.refuse_mostly_unknown(file, seen, model.tokenizer)
        yield group


def _texts(example: "LabelledText") -> tuple[str, ...]:
    return (example.text,) if example.text_b is None else (example.text, example.text_b)


def _located_results(
    model: "Model", task: str, group: Sequence["LabelledText"], flags: Flags
) -> Iterator[tuple["LabelledText", dict[str, Any]]]:
    """If the model refuses a text, those before it are still answered, and its line is named."""
    try:
        sides = list(zip(*(_texts(example) for example in group if not example.is_empty), strict=True))
        results = iter(_results(model, task, sides, flags) if sides else ())
        yield from ((item, dict.fromkeys(_RESULT_FIELDS[task]) if item.is_empty else next(results)) for item in group)
    except UserError as error:
        if not (middle := len(group) // 2):
            raise UserError(f"{group[0].place}: {error}") from None
        for half in (group[:middle], group[middle:]):
            yield from _located_results(model, task, half, flags)


def _results(model: "Model", task: str, sides: Sequence[Sequence[str]], flags: Flags) -> list[dict[str, Any]]:
    if task == "classify":
        return list(map(vars, model.classify(*sides)))
    if task == "answer":
        return [{"answer": (fields := dict(vars(answer))).pop("text")} | fields for answer in model.answer(*sides)]
    if task == "tag":
        return [{"entities": list(map(vars, entities))} for entities in model.tag(sides[0])]
    if task == "embed":
        return [{"embedding": row} for row in model.embed(sides[0], flags.pooling).astype(float).round(6).tolist()]
    return [{"masks": [list(map(vars, mask)) for mask in found]} for found in model.fill_mask(sides[0], flags.top_k)]


def _output(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path == "-":
        return contextlib.nullcontext(sys.stdout.buffer)
    return staging.new_file(staging.checked_output(path))

"""A model's method as `wwm-tf predict` and `wwm-tf serve` offer it: from rows of input to objects of JSON."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from wwm_tf.options import Need, require
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import each_text
from wwm_tf.serving.model import Model
from wwm_tf.serving.options import METHODS, PLAIN_METHODS, PredictionOptions


@dataclasses.dataclass(frozen=True)
class JsonMethod:
    name: str
    each_input: Callable[[DataFile, ColumnOptions, int], Iterator[Any]]
    arguments: Callable[[Any], tuple[Any, ...]]  # An input's values for the `text_keys`.
    text_keys: Sequence[str]
    result_keys: Sequence[str]
    compute: Callable[..., Iterable[Iterable[Any]]]  # Takes a list for each argument, and returns each result's values.
    takes_pairs: bool | None

    @classmethod
    def of(cls, model: Model, options: PredictionOptions) -> Self:
        name = options.task or next(name for name in METHODS if name in model.methods)
        model.check_has("embed" if name == "similarity" else name)
        require(options, "pooling", Need("--task=embed or similarity", lambda _: name in ("embed", "similarity")))
        require(options, "normalize", Need("--task=embed", lambda _: name == "embed"))
        require(options, "top_k", Need("--task=fill_mask", lambda _: name == "fill_mask"))
        return cls._plain(model, name, options) if name in PLAIN_METHODS else cls._of_head(model, name)

    def results(self, inputs: Sequence[Any]) -> list[dict[str, Any]]:
        """Returns each input's number, id and texts, with its result. That is null for an input without text."""
        columns = list(zip(*(self.arguments(item) for item in inputs if not item.is_empty), strict=True))
        keys, values = self.result_keys, iter(self.compute(*columns) if columns else ())
        return [
            {"line": item.line}
            | ({} if item.id is None else {"id": item.id})
            | dict(zip(self.text_keys, self.arguments(item), strict=False))
            | (dict.fromkeys(keys) if item.is_empty else dict(zip(keys, next(values), strict=True)))
            for item in inputs
        ]

    @classmethod
    def _of_head(cls, model: Model, name: str) -> Self:
        processor = model.processor

        def compute(*columns: Sequence[Any]) -> Iterable[Iterable[Any]]:
            return map(processor.result_values, model.predict_each(zip(*columns, strict=True)))

        keys = (processor.text_keys, processor.result_keys)
        return cls(name, processor.each_input, processor.arguments, *keys, compute, processor.takes_pairs)

    @classmethod
    def _plain(cls, model: Model, name: str, options: PredictionOptions) -> Self:
        takes_pairs = name == "similarity"

        def each_input(file: DataFile, columns: ColumnOptions, sample_size: int) -> Iterator[Any]:
            return each_text(file, columns, Expected(False, (), takes_pairs, reads_labels=False), sample_size)

        def arguments(given: Any) -> tuple[str, ...]:
            return (given.text, given.text_b) if takes_pairs else (given.text,)

        def compute(*texts: Sequence[str]) -> Iterable[Iterable[Any]]:
            if name == "fill_mask":
                filled = model.fill_mask(texts[0], options.top_k)
                return zip([list(map(vars, mask)) for mask in found] for found in filled)
            if takes_pairs:
                values = model.similarity(texts[0], texts[1], options.pooling)
            else:
                values = model.embed(texts[0], options.pooling, options.normalize)
            return zip(values.astype(float).round(6).tolist())

        return cls(name, each_input, arguments, ("text", "text_b"), [PLAIN_METHODS[name]], compute, takes_pairs)

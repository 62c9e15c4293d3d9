"""A loaded model, as a Python program sees it."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from wwm_tf import arguments
from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.opening import DescriptionFiles, open_model
from wwm_tf.errors import UserError
from wwm_tf.modeling.encoder import BertEncoder
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import ClassifierConfig
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Answer, Candidate, Classification, NamedEntity
from wwm_tf.serving import quantized
from wwm_tf.serving.keras_runtime import KerasRuntime
from wwm_tf.serving.methods import POOLINGS, RUNNERS
from wwm_tf.serving.quantized import QuantizedRuntime
from wwm_tf.tasks.question_answering.answers import Reading
from wwm_tf.tasks.question_answering.questions import Question
from wwm_tf.tasks.tagging.sentences import TaggedSentence
from wwm_tf.tasks.tagging.task import with_texts
from wwm_tf.text.tokenizer import Tokenizer

_TEXTS_AT_ONCE = 4096  # Enough to find rows of like length, and few enough to bound the memory.
_loading_processes: set[int] = set()  # A child that is forked inherits this.


class Model:
    """Each method takes one text and gives one result, or takes many and gives theirs in order."""

    def __init__(self, runtime: KerasRuntime | QuantizedRuntime) -> None:
        self._runtime, self._services = runtime, runtime.services

    @classmethod
    def load(cls, path: str, described_by: DescriptionFiles, length: int | None, precision: str) -> "Model":
        _check_not_forked()
        _loading_processes.add(os.getpid())
        if file := quantized.find(path):
            if precision != "float32":
                raise UserError(f"{path}: is quantised, so precision={precision} has no effect. Leave it out.")
            description = described_by.describe(path, locations.Weights(file, is_pytorch=False))
            return cls(QuantizedRuntime(file, description, length))
        stored = open_model(path, described_by)
        return cls(KerasRuntime(stored.description, stored.tensors, Execution(precision=precision), length))

    def __repr__(self) -> str:
        return f"<wwm_tf model {self._services.description.name}: {', '.join(self.methods)}>"

    @property
    def methods(self) -> tuple[str, ...]:
        """The names of those that this model has the heads for."""
        return tuple(self._services.names)

    @property
    def takes_pairs(self) -> bool | None:
        """Whether a classifier was trained on pairs of texts. None if nobody recorded it."""
        head = self._services.description.settings.head
        return head.takes_pairs if isinstance(head, ClassifierConfig) else False

    @property
    def labels(self) -> tuple[str, ...]:
        """A classifier's labels or a tagger's tags."""
        return getattr(self._services.description.settings.head, "labels", ())

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return self._services.description.tokenizer()

    @property
    def encoder(self) -> BertEncoder:
        """The tf_keras layer, with the loaded weights."""
        self.check_has("embed")
        if isinstance(self._runtime, QuantizedRuntime):
            raise UserError("A quantised model has no Keras encoder. Load the model that it was exported from.")
        return self._services.model.encoder

    def inputs(self, texts: str | Iterable[str]) -> dict[str, np.ndarray]:
        """A padded batch for the encoder or for an export. A tagger's has all that its signature takes."""
        _check_not_forked()
        listed, services, name = _listed(texts), self._services, "tag" if "tag" in self.methods else "embed"
        sentences: list[Any] = list(map(TaggedSentence, listed))
        rows, _ = services.task.encode(sentences) if name == "tag" else services.embedder.encode(listed)
        if not len(rows) == len(listed) > 0:
            raise UserError(f"A batch takes one text or more, each of at most {services.length - 2} tokens.")
        batch = rows.batch(np.arange(len(rows)), int(rows.lengths.max()))
        return {feature: batch[feature].numpy() for feature in services.inputs(name)}

    @overload
    def fill_mask(self, texts: str, top_k: int = 5) -> list[list[Candidate]]: ...  # type: ignore[overload-overlap]
    @overload
    def fill_mask(self, texts: Iterable[str], top_k: int = 5) -> list[list[list[Candidate]]]: ...
    def fill_mask(self, texts: str | Iterable[str], top_k: int = 5) -> Any:
        """For each [MASK] of a text in turn, the likeliest tokens."""
        self.check_has("fill_mask")
        top_k = arguments.whole_number("top_k", top_k, least=1)

        def fill(group: Sequence[str]) -> list[list[list[Candidate]]]:
            rows, counts = self._services.mask_filler.encode(group)
            return self._services.mask_filler.decode(counts, self._runtime("fill_mask", rows), top_k)

        return _like(texts, _in_groups(fill, _listed(texts)))

    def embed(self, texts: str | Iterable[str], pooling: str | None = None) -> np.ndarray:
        """Returns the pooled last layer, as [texts, hidden] or for one text [hidden].

        `pooling` is "mean" or "cls". By default it is a sentence-transformers model's own, or else the mean.
        """
        self.check_has("embed")
        if pooling is not None:
            arguments.choice("pooling", pooling, POOLINGS)
        output_name = self._services.embedder.output_for(pooling)

        def embed(group: Sequence[str]) -> np.ndarray:
            rows, owners = self._services.embedder.encode(group)
            return self._services.embedder.decode(owners, self._runtime("embed", rows), output_name)

        vectors = np.array(_in_groups(embed, _listed(texts)), np.float32)
        return _like(texts, vectors.reshape(-1, self._services.description.config.hidden_size))

    @overload
    def classify(self, texts: str, second_texts: str | None = None) -> Classification: ...  # type: ignore[overload-overlap]
    @overload
    def classify(self, texts: Iterable[str], second_texts: Iterable[str] | None = None) -> list[Classification]: ...
    def classify(self, texts: str | Iterable[str], second_texts: str | Iterable[str] | None = None) -> Any:
        """A model of pairs takes their second halves as `second_texts`."""
        self.check_has("classify")
        if self.takes_pairs not in (None, second_texts is not None):
            kind = "pairs: pass second_texts" if self.takes_pairs else "single texts: leave second_texts out"
            raise UserError(f"{self._services.description.name}: was trained on {kind}.")
        pairs = _paired(texts, "" if second_texts is None else second_texts)
        results = self._predict("classify", [LabelledText(*pair) for pair in pairs])
        return results if _is_many(second_texts) else _like(texts, results)

    @overload
    def answer(self, question: str, passage: str) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def answer(self, question: Iterable[str], passage: Iterable[str]) -> list[Answer]: ...
    def answer(self, question: str | Iterable[str], passage: str | Iterable[str]) -> Any:
        """Many questions may share one passage, and many passages one question."""
        self.check_has("answer")
        questions = [Question("", *pair) for pair in _paired(question, passage)]
        results = list(map(_answer_of, self._predict("answer", questions)))
        return results if _is_many(passage) else _like(question, results)

    @overload
    def tag(self, texts: str) -> list[NamedEntity]: ...  # type: ignore[overload-overlap]
    @overload
    def tag(self, texts: Iterable[str]) -> list[list[NamedEntity]]: ...
    def tag(self, texts: str | Iterable[str]) -> Any:
        self.check_has("tag")
        listed = _listed(texts)
        found = self._predict("tag", list(map(TaggedSentence, listed)))
        return _like(texts, list(map(with_texts, found, listed)))

    def check_has(self, method: str) -> None:
        _check_not_forked()
        if method in self.methods:
            return
        lack = f"has no head for {method}. Fine-tune it with {RUNNERS.get(method)}"
        if method == "embed":
            lack = "has no BERT layers"
        elif method == "fill_mask":
            lack = "has no masked-LM head, or one that is untrained. Train one with run_pretraining.py"
        raise UserError(f"{self._services.description.name}: {lack}. It can {' and '.join(self.methods)}.")

    def _predict(self, name: str, examples: Sequence[Any]) -> list[Any]:
        def predict(group: Sequence[Any]) -> list[Any]:
            rows, decode = self._services.task.encode(group)
            outputs = dict(self._runtime(name, rows))
            return decode([outputs[row] for row in range(len(rows))])

        return _in_groups(predict, examples)


def _check_not_forked() -> None:
    """TensorFlow's threads do not survive a fork, and the child would wait for them forever."""
    if _loading_processes - {os.getpid()}:
        raise UserError(
            "This process was forked after a model was loaded, and TensorFlow cannot run in it. Load models only "
            'after the fork, or start processes with multiprocessing.get_context("spawn").'
        )


def _answer_of(reading: Reading) -> Answer:
    best = reading.answer
    end = None if best.start is None else best.start + len(best.text)
    return Answer(best.text, best.start, end, reading.probabilities[reading.best.index(best)])


def _in_groups(compute: Callable[[Sequence[Any]], Iterable[Any]], items: Sequence[Any]) -> list[Any]:
    groups = (items[start : start + _TEXTS_AT_ONCE] for start in range(0, len(items), _TEXTS_AT_ONCE))
    return list(itertools.chain.from_iterable(map(compute, groups)))


def _is_many(texts: object) -> bool:
    return not (texts is None or isinstance(texts, str))


def _like(texts: object, results: Any) -> Any:
    return results if _is_many(texts) else results[0]


def _listed(texts: str | Iterable[str]) -> list[str]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # Either would give its keys.
        raise UserError(f"Texts are a str or a list of them, not a {type(texts).__name__}. Pass one of its columns.")
    listed = list(texts) if np.iterable(texts) and not isinstance(texts, str | bytes) else [texts]
    for number, text in enumerate(listed):
        if not isinstance(text, str):  # Such as the NaN that stands for a table's empty cell.
            raise UserError(f"Text {number} is of type {type(text).__name__}, not str.")
    return listed


def _paired(firsts: str | Iterable[str], seconds: str | Iterable[str]) -> list[tuple[str, str]]:
    """A single text goes with each of the other side's."""
    left, right = _listed(firsts), _listed(seconds)
    if not (_is_many(firsts) and _is_many(seconds)):
        return list(itertools.product(left, right))
    if len(left) != len(right):
        raise UserError(f"{len(left)} texts cannot be paired with {len(right)}.")
    return list(zip(left, right, strict=True))

"""For each kind of model, the sample texts of the converter's check, and how the two results are compared."""

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import loading, names, transformers_heads
from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.execution import PLAIN
from wwm_tf.modeling.head_configs import ClassifierConfig, TaggerConfig
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.runtime.predictor import Outputs
from wwm_tf.runtime.rows import Rows
from wwm_tf.serving.services import Services
from wwm_tf.tasks.question_answering.questions import Question
from wwm_tf.tasks.tagging.sentences import TaggedSentence
from wwm_tf.text import inputs
from wwm_tf.text.tags import entities_in, standard_tags
from wwm_tf.text.tokenizer import Tokens

# They have digits, Latin words, spaces, curly quotes and traditional characters.
_TEXTS = ("小林2019年在杭州的Blue Lab用GPU训练BERT。", "他說“圖書館很好”，票价是 12.5 元，好吃吗？")
_TOLERANCE = 1e-4


def comparison_for(description: Description, loaded: loading.Loaded) -> "EncoderComparison":
    """Returns the fullest comparison that this model's bundle allows."""
    settings, kind = description.settings, EncoderComparison
    if transformers_heads.has_answer_script(settings):
        kind = _AnswerComparison
    elif transformers_heads.obstacle(settings):
        pass
    elif isinstance(head := settings.head, ClassifierConfig):
        kind = _LabelComparison
    elif isinstance(head, TaggerConfig):
        if len(standard_tags(head.labels)) == len(set(head.labels)):  # Labels such as LABEL_0 spell no entities.
            kind = _EntityComparison
    elif names.MASKED_LM not in loaded.missing_heads:
        kind = _MaskComparison
    return kind(description, loaded)


class EncoderComparison:
    """Compares token ids and hidden states. Each subclass also compares the results of one task."""

    task: str | None = None
    summary = "token ids and hidden states"

    def __init__(self, description: Description, loaded: loading.Loaded) -> None:
        self._by_character = transformers_heads.tags_characters(description.settings)
        head = description.settings.head if self.task else None
        self._services = Services(description.with_settings(head=head, markers=None), PLAIN)
        self._tokenizer = self._services.description.tokenizer()
        loading.load(self._services.model, loaded.tensors, description.name)
        self.text = self._fitted(_TEXTS[0], self._services.length - 2)

    @functools.cached_property
    def inputs(self) -> list[Any]:
        """What the task is run on."""
        return []

    def difference(self, theirs: dict[str, Any]) -> str | None:
        """Names what differs between the probe's output and ours, if anything does."""
        row = inputs.joined(self._tokenizer.vocabulary, self._tokens(self.text))
        if theirs["ids"] != row["input_ids"].tolist():
            return f"token ids for {self.text!r}"
        if not _are_close(self._services.model.encoder(_batch(Rows([row])))[-1][0], theirs["states"]):
            return "hidden states"
        return None if all(self._agreements(theirs["results"])) else f"{self.task} results"

    def _agreements(self, results: Sequence[Any]) -> Iterator[bool]:
        yield from ()

    def _tokens(self, text: str) -> Tokens:
        return (
            next(self._tokenizer.tokenize_characters([text])) if self._by_character else self._tokenizer.tokenize(text)
        )

    def _fitted(self, text: str, room: int) -> str:
        return text[: self._tokens(text).spans[:room, 1].max(initial=0)]

    def _overlong(self) -> str:
        """Returns a text that has more tokens than the model reads at once."""
        return "".join(_TEXTS) * (self._services.length // len(self._tokens("".join(_TEXTS))) + 1)

    def _outputs(self, name: str, rows: Rows) -> list[Outputs]:
        outputs = self._services.computation(name)(_batch(rows))
        return [{key: values[row].numpy() for key, values in outputs.items()} for row in range(len(rows))]

    def _predictions(self, name: str, examples: Sequence[Any]) -> list[Any]:
        logger = logging.getLogger("wwm_tf.tasks")  # It would report our overlong samples to the user.
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            rows, decode = self._services.task.encode(examples)
        finally:
            logger.setLevel(level)
        return decode(self._outputs(name, rows))


class _MaskComparison(EncoderComparison):
    task, summary = "fill-mask", "token ids, hidden states and fill-mask results"

    @functools.cached_property
    def inputs(self) -> list[Any]:
        return [self._fitted(text, self._services.length - 3) + "[MASK]" for text in _TEXTS]

    def _agreements(self, results: Sequence[Any]) -> Iterator[bool]:
        rows, _ = self._services.mask_filler.encode(self.inputs)
        for output, candidates in zip(self._outputs("fill_mask", rows), results, strict=True):
            ours, scores = output["probabilities"][0], [item["score"] for item in candidates]
            yield _are_close(ours[[item["token"] for item in candidates]], scores) and _are_close(ours.max(), scores[0])


class _LabelComparison(EncoderComparison):
    task, summary = "text-classification", "token ids, hidden states and label probabilities"

    @functools.cached_property
    def inputs(self) -> list[Any]:
        description, long = self._services.description, self._overlong()
        head, pairs = description.settings.head, []
        assert isinstance(head, ClassifierConfig)
        if head.takes_pairs is not False and description.config.type_vocab_size > 1:
            second = long + _TEXTS[0] if head.pair_truncation == "transformers" else _TEXTS[1][0]
            pairs = [{"text": long, "text_pair": second}]
        return pairs if head.takes_pairs else [*pairs, {"text": _TEXTS[1]}, {"text": long}]

    def _agreements(self, results: Sequence[Any]) -> Iterator[bool]:
        examples = [LabelledText(item["text"], item.get("text_pair")) for item in self.inputs]
        for ours, theirs in zip(self._predictions("classify", examples), results, strict=True):
            by_label = {item["label"]: item["score"] for item in theirs}
            expected = ours.probabilities
            yield by_label.keys() == expected.keys() and _are_close(
                [*expected.values()], [*map(by_label.get, expected)]
            )


class _AnswerComparison(EncoderComparison):
    task, summary = "question-answering", "token ids, hidden states and, through answer.py, answers"

    @functools.cached_property
    def inputs(self) -> list[Any]:
        return [["小林在哪里？", passage] for passage in (_TEXTS[0], self._overlong())]

    def _agreements(self, results: Sequence[Any]) -> Iterator[bool]:
        questions = [Question("", *pair) for pair in self.inputs]
        for ours, theirs in zip(self._predictions("answer", questions), results, strict=True):
            tied = [item.text for item in ours.best if _are_close(item.score, ours.answer.score)]
            yield theirs["answer"] in tied and _are_close(ours.answer.score, theirs["score"])


class _EntityComparison(EncoderComparison):
    task, summary = "token-classification", "token ids, hidden states and best tags, and groups the tags into entities"

    @functools.cached_property
    def inputs(self) -> list[Any]:
        return [self._fitted(text, self._services.length - 2) for text in _TEXTS]

    def _agreements(self, results: Sequence[Any]) -> Iterator[bool]:
        head, sentences = self._services.description.settings.head, list[Any](map(TaggedSentence, self.inputs))
        assert isinstance(head, TaggerConfig)
        tag_names = np.array(transformers_heads.pipeline_tags(head.labels))
        outputs = self._outputs("tag", self._services.task.encode(sentences)[0])
        for text, output, (tagged, entities) in zip(self.inputs, outputs, results, strict=True):
            spans, tags = self._tokens(text).spans.tolist(), [item["entity"] for item in tagged]
            yield spans == [[item["start"], item["end"]] for item in tagged]
            ours = tf.nn.softmax(output["emissions"][: len(spans)]).numpy()  # [characters, tags]
            yield _are_close(ours.max(axis=1), [item["score"] for item in tagged])
            # Their tag must be our best one, or tied with it.
            yield _are_close(ours.max(axis=1), (ours * (tag_names == np.array(tags)[:, None])).max(axis=1))
            expected = [(spans[item.start][0], spans[item.end - 1][1], item.type) for item in entities_in(tags)]
            yield expected == [(item["start"], item["end"], item["entity_group"]) for item in entities]


def _batch(rows: Rows) -> dict[str, tf.Tensor]:
    return dict(rows.batch(np.arange(len(rows)), int(rows.lengths.max())))


def _are_close(ours: Any, theirs: Any) -> bool:
    """NaN is close to nothing."""
    return bool(np.abs(np.subtract(ours, theirs)).max() <= _TOLERANCE * max(1.0, np.abs(theirs).max()))

"""A loaded model, as a Python program sees it."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np

from wwm_tf import catalog, startup
from wwm_tf.errors import UserError
from wwm_tf.options import build
from wwm_tf.results import Answer, Candidate, Choice, Classification, NamedEntity
from wwm_tf.serving import evaluation
from wwm_tf.serving.loaded import LoadedModel
from wwm_tf.serving.options import MethodOptions
from wwm_tf.serving.texts import Texts, in_groups, is_many, like, listed, paired, with_choices
from wwm_tf.tasks.fine_tuning.options import Examples


class Model(LoadedModel):
    """A loaded model, as `load`, `pretrain` and `finetune` return it.

    Each method takes one text and returns one result, or takes many texts and returns a list of results in order.
    """

    @overload
    def fill_mask(self, texts: str, top_k: int = 5) -> list[list[Candidate]]: ...  # type: ignore[overload-overlap]
    @overload
    def fill_mask(self, texts: Iterable[str], top_k: int = 5) -> list[list[list[Candidate]]]: ...
    def fill_mask(self, texts: Texts, top_k: int = 5) -> Any:
        """Returns the `top_k` likeliest tokens for each [MASK] of a text.

        Example:
            model.fill_mask("北[MASK]是首都。")[0][0].token
        """
        self.check_has("fill_mask")
        top_k = build(MethodOptions, {"top_k": top_k}, prefix="").top_k

        def fill(group: Sequence[str]) -> list[list[list[Candidate]]]:
            rows, counts = self._methods.mask_filler.encode(group)
            return self._methods.mask_filler.decode(counts, self._runtime("fill_mask", rows), top_k)

        return like(texts, in_groups(fill, listed(texts)))

    def embed(self, texts: Texts, pooling: str | None = None, normalize: bool | None = None) -> np.ndarray:
        """Returns the pooled last layer, as [texts, hidden] or for one text [hidden].

        A BERT that was not trained for this gives poor vectors. Train it with finetune("embedding", ...).

        Args:
            pooling: "mean" or "cls". By default it is an embedding model's own, or else the mean.
            normalize: Whether to scale each vector to length 1. By default, an embedding model decides.

        Example:
            model.embed(["今天天气不错", "今晚有雨"]).shape
        """
        self.check_has("embed")
        options = build(MethodOptions, {"pooling": pooling, "normalize": normalize}, prefix="")
        output_name = self._methods.embedder.output_for(options.pooling)

        def embed(group: Sequence[str]) -> np.ndarray:
            rows, owners = self._methods.embedder.encode(group)
            return self._methods.embedder.decode(owners, self._runtime("embed", rows), output_name, normalize)

        vectors = np.array(in_groups(embed, listed(texts)), np.float32)
        return like(texts, vectors.reshape(-1, self._methods.description.config.hidden_size))

    def similarity(self, texts: Texts, second_texts: Texts, pooling: str | None = None) -> Any:
        """Returns the cosine of the vectors of two texts. Many pairs give an array, and may share one text.

        Example:
            model.similarity("今晚有雨", ["夜里会下雨", "房间很干净"]).argmax()
        """
        pairs = paired(texts, second_texts)
        numbers = {text: number for number, text in enumerate(dict.fromkeys(itertools.chain.from_iterable(pairs)))}
        vectors = self.embed(list(numbers), pooling, normalize=True)
        cosines = np.array([vectors[numbers[first]] @ vectors[numbers[second]] for first, second in pairs], np.float32)
        return cosines if is_many(texts) or is_many(second_texts) else float(cosines[0])

    @overload
    def classify(self, texts: str, second_texts: str | None = None) -> Classification | Any: ...
    @overload
    def classify(
        self, texts: Iterable[str], second_texts: Iterable[str] | None = None
    ) -> list[Classification] | Any: ...
    def classify(self, texts: Texts, second_texts: Texts | None = None) -> Any:
        """Returns the label of each text, with probabilities. A model of pairs also takes `second_texts`.

        A multi-label model returns `Labels` instead, and a regression returns `Score`.

        Example:
            model.classify("房间很干净").label
        """
        self.check_has("classify")
        return self.predict(texts, second_texts)

    @overload
    def answer(self, question: str, passage: str) -> Answer: ...  # type: ignore[overload-overlap]
    @overload
    def answer(self, question: Iterable[str], passage: Iterable[str]) -> list[Answer]: ...
    def answer(self, question: Texts, passage: Texts) -> Any:
        """Returns the answer to each question. Many questions may share one passage, and many passages one question.

        Example:
            model.answer("小河流过哪里？", "小河流过青山镇。").text
        """
        self.check_has("answer")
        return self.predict(question, passage)

    @overload
    def tag(self, texts: str) -> list[NamedEntity]: ...  # type: ignore[overload-overlap]
    @overload
    def tag(self, texts: Iterable[str]) -> list[list[NamedEntity]]: ...
    def tag(self, texts: Texts) -> Any:
        """Returns the named entities of each text.

        Example:
            [(entity.type, entity.text) for entity in model.tag("小林住在杭州")]
        """
        self.check_has("tag")
        return self.predict(texts)

    @overload
    def choose(self, question: str, choices: Iterable[str], context: str = "") -> Choice: ...  # type: ignore[overload-overlap]
    @overload
    def choose(self, question: Texts, choices: Iterable[Iterable[str]], context: Texts = "") -> list[Choice]: ...
    def choose(self, question: Texts, choices: Iterable[Any], context: Texts = "") -> Any:
        """Returns the best of a question's choices. Many questions may share one list of choices, or one context.

        Example:
            model.choose("他们在谈什么？", ["旅行", "工作"], context="听说公司要派你去南方？").text
        """
        self.check_has("choose")
        questions, are_many = with_choices(question, choices, context)
        results = self.predict_each(questions)
        return results if are_many else results[0]

    def predict(self, texts: Texts, second_texts: Any = None) -> Any:
        """Runs the fine-tuned head, whatever its task. For a classifier, this is `classify`."""
        if (method := self._task().method) == "choose":
            return self.choose(texts, second_texts)
        if method == "embed":
            return self.embed(texts) if second_texts is None else self.similarity(texts, second_texts)
        if self.takes_pairs not in (None, second_texts is not None):
            kind = "pairs: pass second_texts" if self.takes_pairs else "single texts: leave second_texts out"
            raise UserError(f"{self._stored.name}: was trained on {kind}.")
        results = self.predict_each(paired(texts, "" if second_texts is None else second_texts))
        return results if is_many(second_texts) else like(texts, results)

    def predict_each(self, arguments: Iterable[Sequence[Any]]) -> list[Any]:
        """Takes the arguments of each of the processor's examples. It is not part of the stable interface."""
        processor = self.processor
        examples = list(itertools.starmap(processor.example, arguments))
        predictions = evaluation.predictions(self._runtime, self._task().method, processor, examples)
        return list(map(processor.result, examples, predictions))

    def evaluate(self, examples: Examples, **keywords: Any) -> dict[str, float]:
        """Scores the fine-tuned head, and returns the metrics of eval_results.txt without their prefix "eval_".

        Args:
            examples: The path of a labelled file, or its rows.
            **keywords: The task's flags for reading and decoding, such as `text_column` or `input_encoding`.

        Example:
            model.evaluate("test.csv")["accuracy"]
        """
        if self._stored.settings.pooling and not self._methods.task:  # It is a sentence-transformers model.
            self.check_has("embed")
            task = catalog.tasks()["embedding"]
        else:
            task = self._task()
        with startup.session(shows_reports=False):
            return evaluation.evaluate(task, self._runtime, self._training_digests, examples, keywords)

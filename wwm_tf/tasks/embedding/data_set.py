"""Chooses the loss from the training file, and scores and writes an embedding model's predictions."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.sentence_pooling import Pooling
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.embedding import metrics
from wwm_tf.tasks.embedding.columns import PairColumns
from wwm_tf.tasks.embedding.head import COSENT, IN_BATCH_NEGATIVES, SIMCSE, EmbeddingHead
from wwm_tf.tasks.embedding.metrics import Comparison
from wwm_tf.tasks.embedding.options import OWN_POOLING, EmbeddingOptions
from wwm_tf.tasks.embedding.pairs import Pair, read_pairs
from wwm_tf.tasks.embedding.processor import texts_of
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given

MAX_MATCHES = 100_000  # In a file to score, each is compared with all the others.
MAX_SCORED_ROWS = 1_000_000  # Their vectors are held in memory.
_CHOICES = {
    COSENT: "The pairs have scores, so the loss is CoSENT.",
    IN_BATCH_NEGATIVES: "The pairs match, so the loss is cross-entropy with in-batch negatives.",
    SIMCSE: "The texts have no pairs, so the loss is SimCSE.",
}

_log = logging.getLogger(__name__)


class EmbeddingFiles(TaskFiles[Pair, Comparison, EmbeddingHead, EmbeddingOptions]):
    deciding_metric = metrics.SPEARMAN  # It follows the labelled file that was read last, which is the dev file.

    def read(self, file: DataFile, head: EmbeddingHead | None, needs_labels: bool) -> list[Pair]:
        examples, has_scores = read_pairs(file, self.options)
        if needs_labels and self.options.label_column and not has_scores:
            raise UserError(f"{file}: has no column {self.options.label_column}. Check --label_column.")
        wants_negatives = head is None and needs_labels and self.options.negative_column
        if wants_negatives and not any(example.negative for example in examples):
            raise UserError(
                f"{file}: has no texts in a column {self.options.negative_column}. Check --negative_column."
            )
        if needs_labels:
            examples = _usable(file, _labelled(file, examples, has_scores, takes_bare_texts=head is None))
            self.deciding_metric = metrics.MRR if examples[0].is_match else metrics.SPEARMAN
        elif len({example.score for example in examples} - {None}) < 2:
            if examples[0].score is not None:
                _log.warning("%s: is not scored, because its scores are all the same, like placeholders.", file)
            # Pairs without scores are known to match only if those of the training file did.
            are_matches = not has_scores and head is not None and head.loss == IN_BATCH_NEGATIVES
            for example in examples:
                example.score, example.is_match = None, are_matches and bool(example.text_b) and not example.is_empty
        limit = MAX_MATCHES if any(example.is_match for example in examples) else MAX_SCORED_ROWS
        if head and len(examples) > limit:
            raise UserError(f"{file}: is over the limit of {limit:,} rows. Split it, or use wwm-tf predict.")
        return examples

    def read_for_student(self, file: DataFile, head: EmbeddingHead, needs_labels: bool) -> list[Pair]:
        return self.read(file, None, needs_labels)  # They are not scored, so they may be bare texts, and many.

    def are_among(self, inputs: Sequence[Pair], scored: Sequence[Pair]) -> np.ndarray:
        """A student learns each text's vector apart, so one shared text is enough."""
        own, others = ([Pair(text) for pair in pairs for text in texts_of(pair)] for pairs in (inputs, scored))
        owners = np.repeat(np.arange(len(inputs)), [len(texts_of(pair)) for pair in inputs])
        return np.isin(np.arange(len(inputs)), owners[super().are_among(own, others)])

    def stratum(self, example: Pair) -> str | float:
        if example.text_b is None:
            raise UserError(f"{example.origin}: has bare texts, which cannot be scored. Pass pairs as --eval_file.")
        return "" if example.score is None else example.score

    def token_counts(self, examples: Sequence[Pair], description: Description) -> Sequence[int]:
        if self.options.task_name:
            return ()
        prompt, tokenizer = getattr(description.settings.pooling, "prompt", ""), description.tokenizer()
        each = (tokenizer.tokenize_each(prompt + text for text in texts_of(example)) for example in examples)
        return [2 + max(map(len, tokens)) for tokens in each]

    def new_head(self, training: Sequence[Pair], description: Description) -> EmbeddingHead:
        first, config = training[0], description.config
        loss = SIMCSE if first.text_b is None else IN_BATCH_NEGATIVES if first.is_match else COSENT
        if loss == SIMCSE and not (config.hidden_dropout_prob or config.attention_probs_dropout_prob):
            raise UserError(f"{description.name}: has no dropout, which SimCSE needs. Train on pairs instead.")
        if loss != COSENT and len({example.text for example in training}) < 2:
            raise UserError(
                f"{first.origin}: needs at least two different texts, because each is the other's negative."
            )
        _log.info("%s", _CHOICES[loss])
        return EmbeddingHead(loss, self.options.temperature)

    def with_new_head(self, training: Sequence[Pair], description: Description) -> Description:
        """Only the direction of a vector is trained, so every vector gets length 1."""
        own = description.settings.pooling or Pooling()
        if own.unsupported and self.options.pooling == OWN_POOLING:
            raise UserError(
                f"{description.name}: its sentence vectors need {own.unsupported}, which is not supported. To train "
                "its encoder with a plain pooling, pass --pooling=mean."
            )
        mode = own.mode if self.options.pooling == OWN_POOLING else self.options.pooling
        return super().with_new_head(training, description).with_settings(pooling=Pooling(mode, True, own.prompt))

    def without_training(self, description: Description) -> Description:
        settings = description.settings
        if settings.head:
            return description
        (pooling := settings.pooling or Pooling()).check_supported(description.name)
        length = pooling.max_length or min(description.config.max_position_embeddings, 512)
        return description.with_settings(head=EmbeddingHead(), pooling=pooling, max_seq_length=length)

    def stored_head(self, head: EmbeddingHead) -> EmbeddingHead:
        return head

    def score(self, examples: Sequence[Pair], predictions: Sequence[Comparison]) -> Scores | None:
        return metrics.score(examples, predictions)

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[Pair]] | None:
        if not (isinstance(values[0], dict) and {"text", "text_b", "similarity"} <= values[0].keys()):
            return None
        check_given(EmbeddingOptions, predicted, given)
        given.pop("task_name", None)
        examples = _labelled(truth, *read_pairs(truth, PairColumns(**given)), takes_bare_texts=False)
        found, _ = read_pairs(predicted, PairColumns(text_column="text", text_b_column="text_b"))
        check_aligned(truth, predicted, examples, found)
        _usable(truth, examples)  # It counts the rows that are left out.
        predictions = []
        for example, guess, value in zip(examples, found, values, strict=True):
            rank = value.get("rank") if example.is_match else None
            if not example.is_empty and guess.score is None:
                raise UserError(f'{guess.place}: has no "similarity".')
            if example.is_match and not (isinstance(rank, int) and rank > 0):
                raise UserError(f'{guess.place}: has no "rank", so score the model on {truth} with --eval_file.')
            predictions.append(Comparison(guess.score or 0.0, rank))
        scores = metrics.score(examples, predictions)
        assert scores
        return scores, examples

    def prediction_files(
        self, examples: Sequence[Pair], predictions: Sequence[Comparison], head: EmbeddingHead
    ) -> Mapping[str, Iterable[str]]:
        return {"predictions.jsonl": map(_json_line, examples, predictions)}


def _labelled(file: DataFile, examples: list[Pair], has_scores: bool, takes_bare_texts: bool) -> list[Pair]:
    """Marks the pairs as matches if they have no scores, or all have one positive score."""
    if examples[0].text_b is None:
        if not takes_bare_texts:
            raise UserError(f"{file}: has one text in each row, but only pairs can be scored. Check its separators.")
        return examples
    scores = {example.score for example in examples if example.score is not None and not example.is_empty}
    if has_scores and not (len(scores) > 1 or max(scores, default=0) > 0):
        raise UserError(f"{file}: no pair has a higher score than another. Check --label_column.")
    if len(scores) > 1:
        return examples
    return [
        dataclasses.replace(pair, score=None, is_match=not pair.is_empty and (pair.score is not None or not has_scores))
        for pair in examples
    ]


def _usable(file: DataFile, examples: Sequence[Pair]) -> list[Pair]:
    def is_usable(pair: Pair) -> bool:
        return not pair.is_empty and (pair.text_b is None or pair.is_match or pair.score is not None)

    if not (kept := list(filter(is_usable, examples))):
        raise UserError(f"{file}: every row lacks a text. Check --text_column and --text_b_column.")
    if lacking := len(examples) - len(kept):
        first = next(example.place for example in examples if not is_usable(example))
        _log.warning(
            f"{file}: {lacking:,} of {len(examples):,} rows lack a text or a score, and are left out. "
            f"The first is {first}."
        )
    return kept


def _json_line(example: Pair, found: Comparison) -> str:
    if found.vector is not None:
        vector = None if example.is_empty else found.vector.astype(float).round(6).tolist()
        return as_json({"text": example.text, "embedding": vector})
    result = {"similarity": None if example.is_empty else found.similarity}
    return as_json(
        {"text": example.text, "text_b": example.text_b} | result | ({"rank": found.rank} if found.rank else {})
    )

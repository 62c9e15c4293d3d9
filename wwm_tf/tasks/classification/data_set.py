"""Reads labelled texts, chooses a classifier's labels, and scores and writes its predictions."""

import collections
import dataclasses
import logging
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, some_of
from wwm_tf.options import fields_of
from wwm_tf.readers import tables
from wwm_tf.readers.columns import SURE_NAMES, ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText, texts_of
from wwm_tf.tasks.classification import labels as label_rules
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.classification.presets import OWN_DATA, PRESETS
from wwm_tf.tasks.classification.processor import Guess
from wwm_tf.tasks.scores import Scores, Tally, aligned, as_json, in_label_order
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given
from wwm_tf.text import inputs

MAX_LABELS = 50_000
MAX_PROBABILITIES = 200_000_000  # A dev or test file's rows times the labels. They are held in memory.
_MAX_MATRIX_LABELS = 30  # A larger confusion matrix is mostly zeros, so only its errors are listed.

_log = logging.getLogger(__name__)


class ClassificationFiles(TaskFiles[LabelledText, Guess, ClassifierConfig, ClassificationOptions]):
    deciding_metric = "eval_accuracy"

    def read(self, file: DataFile, head: ClassifierConfig | None, needs_labels: bool) -> list[LabelledText]:
        preset, known = self.options.preset, frozenset(head.labels if head else self.options.named_labels)
        expected = Expected(needs_labels, known or preset.labels, head.takes_pairs if head else preset.takes_pairs)
        columns = ColumnOptions(**{name: getattr(self.options, name) for name in fields_of(ColumnOptions)})
        if not needs_labels and self.options.predict_header is not None:
            columns = dataclasses.replace(columns, header=self.options.predict_header)
        examples = preset.read(file, columns, expected)
        if head and len(examples) * len(known) > MAX_PROBABILITIES:
            raise UserError(
                f"{file}: {len(examples):,} rows times {len(known):,} labels is over the limit of "
                f"{MAX_PROBABILITIES:,} probabilities. Split the file, or use wwm-tf predict, which has no limit."
            )
        if not needs_labels:
            if empty := sum(example.is_empty for example in examples):
                _log.warning(f"{file}: {empty:,} of {len(examples):,} rows have no text. Their results are null.")
            label_rules.keep_for_scoring(file.path, examples, known)
            return examples
        examples = label_rules.usable(file.path, examples)
        if not (known or self.options.labels == label_rules.ALL):
            label_rules.refuse_other_tasks(file.path, examples)
        if stranger := next((example for example in examples if known and example.label not in known), None):
            raise UserError(
                f"{stranger.place}: the label {stranger.label!r} is not one of the model's ({some_of(known, 5)}). "
                "Fix the row. To train with a label that the training file lacks, name all the labels with --labels."
            )
        return examples

    def token_counts(self, examples: Sequence[LabelledText], description: Description) -> Sequence[int]:
        if self.options.preset is not OWN_DATA:
            return ()
        pairs = [(example.text, example.text_b or "") for example in examples]
        rows = inputs.fitted_pairs(description.tokenizer(), pairs, description.config.max_position_embeddings)
        return [len(row["input_ids"]) for row, _ in rows]

    def new_head(self, training: Sequence[LabelledText], description: Description) -> ClassifierConfig:
        if not (labels := self.options.named_labels):
            found, usual = {example.label for example in training if example.label}, self.options.preset.labels
            labels = usual if found <= set(usual) else tuple(in_label_order(found))
        if not 1 < len(labels) <= MAX_LABELS:
            raise UserError(
                f"{training[0].origin}: a classifier needs 2 to {MAX_LABELS:,} labels, not "
                f"{len(labels):,} ({some_of(labels)}). Check --label_column."
            )
        takes_pairs = training[0].text_b is not None
        _log.info("%s, with %d labels: %s.", "Pairs" if takes_pairs else "Single texts", len(labels), _list(labels))
        return ClassifierConfig(labels, takes_pairs, pair_truncation="transformers")

    def stored_head(self, head: ClassifierConfig) -> ClassifierConfig:
        """Only a model whose labels have no names takes their names from the options."""
        labels, is_unnamed = head.labels, head.takes_pairs is None and head == head.numbered(len(head.labels))
        if is_unnamed and len(named := self.options.named_labels or self.options.preset.labels) == len(labels):
            labels = named
        if self.options.named_labels not in ((), labels):
            raise UserError(f"--labels: the model has {len(labels)} labels of its own, {_list(labels)}.")
        takes_pairs = self.options.preset.takes_pairs if head.takes_pairs is None else head.takes_pairs
        return dataclasses.replace(head, labels=labels, takes_pairs=takes_pairs)

    def score(self, examples: Sequence[LabelledText], predictions: Sequence[Guess]) -> Scores | None:
        return _score(examples, [guess.label for guess in predictions])

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[LabelledText]] | None:
        if not (isinstance(values[0], dict) and {"text", "label"} <= values[0].keys()):
            return None
        check_given(ClassificationOptions, predicted, given)
        preset = PRESETS.get(given.pop("task_name", ""), OWN_DATA)
        rows = tables.json_rows(predicted, predicted.each_line())
        used = (row._replace(fields={key: row.fields[key] for key in SURE_NAMES if key in row.fields}) for row in rows)
        guesses = list(texts_of(tables.Table(predicted.path, used, "records"), ColumnOptions(), Expected(False)))
        expected = Expected(True, {guess.label for guess in guesses if guess.label}, guesses[0].text_b is not None)
        examples = preset.read(truth, ColumnOptions(**given), expected)
        check_aligned(truth, predicted, examples, guesses)
        label_rules.usable(truth.path, examples)  # It counts the rows that are left out, and refuses if all are.
        scores = _score(examples, [guess.label or "null" for guess in guesses])
        assert scores
        return scores, examples

    def prediction_files(
        self, examples: Sequence[LabelledText], predictions: Sequence[Guess], head: ClassifierConfig
    ) -> Mapping[str, Iterable[str]]:
        lines, probabilities = map(_json_line, examples, predictions), map(_probabilities_line, examples, predictions)
        return {"predictions.jsonl": lines, "test_results.tsv": probabilities}


def score_labels(wanted: Sequence[str], predicted: Sequence[str]) -> Scores:
    """Macro F1 is the mean over the labels that are true or predicted at least once, as in scikit-learn."""
    pairs = collections.Counter(zip(wanted, predicted, strict=True))
    right = collections.Counter({label: count for (label, guess), count in pairs.items() if label == guess})
    tally = Tally(collections.Counter(wanted), collections.Counter(predicted), right)
    labels = tally.classes
    accuracy, f1 = right.total() / len(wanted), statistics.fmean(tally.rates(label)[2] for label in labels)
    if len(labels) <= _MAX_MATRIX_LABELS:
        confusion: list[list[object]] = [["true \\ predicted", *labels]]
        confusion += ([label, *(pairs[label, guess] for guess in labels)] for label in labels)
    else:
        confusion = [["true", "predicted", "count"]]
        confusion += ([label, guess, count] for (label, guess), count in pairs.most_common() if label != guess)
    report = f"{tally.table('label')}\n{aligned(confusion)}\naccuracy {accuracy:.4f}, macro F1 {f1:.4f}\n"
    return Scores({"eval_accuracy": accuracy, "eval_macro_f1": f1}, report)


def _json_line(example: LabelledText, guess: Guess) -> str:
    texts = {"text": example.text} | ({} if example.text_b is None else {"text_b": example.text_b})
    result = {"label": guess.label, "probability": round(float(guess.probabilities.max()), 6)}
    return as_json(texts | (dict.fromkeys(result) if example.is_empty else result))


def _probabilities_line(example: LabelledText, guess: Guess) -> str:
    values = guess.probabilities * (math.nan if example.is_empty else 1)
    return "\t".join(f"{value:.8g}" for value in values.tolist()) + "\n"


def _list(labels: Sequence[str]) -> str:
    """Lists the labels in the model's order, which is that of the columns of test_results.tsv."""
    return ", ".join(labels[:10]) + (f" and {len(labels) - 10:,} more" if len(labels) > 10 else "")


def _score(examples: Sequence[LabelledText], predicted: Sequence[str]) -> Scores | None:
    """Scores the examples that have a text and a label. Returns None if there are none."""
    both = zip(examples, predicted, strict=True)
    pairs = [(example.label, guess) for example, guess in both if example.label and not example.is_empty]
    return score_labels(*zip(*pairs, strict=True)) if pairs else None

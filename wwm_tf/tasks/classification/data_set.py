"""Reads labelled texts, chooses a classifier's head, and scores and writes its predictions."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.options import fields_of
from wwm_tf.readers import tables
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText, texts_of
from wwm_tf.tasks.classification import labels as label_rules
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.classification.labels import Reading
from wwm_tf.tasks.classification.options import MULTI_LABEL_OPTIONS, ClassificationOptions
from wwm_tf.tasks.classification.presets import OWN_DATA, PRESETS
from wwm_tf.tasks.classification.problem import Guess, Problem
from wwm_tf.tasks.classification.problems import PROBLEMS
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given
from wwm_tf.text import inputs

MAX_PROBABILITIES = 200_000_000  # A dev or test file's rows times the labels. They are held in memory.

_log = logging.getLogger(__name__)


class ClassificationFiles(TaskFiles[LabelledText, Guess, ClassifierConfig, ClassificationOptions]):
    def __init__(self, options: ClassificationOptions) -> None:
        super().__init__(options)
        self._use(options.declared_problem_type or "single_label")

    def _use(self, problem_type: str) -> None:
        """A model's head has the last word on the kind of label. Without one, the options or the training file do."""
        self._problem = PROBLEMS[problem_type]
        self.deciding_metric = self._problem.deciding_metric

    def read(self, file: DataFile, head: ClassifierConfig | None, needs_labels: bool) -> list[LabelledText]:
        options, known = self.options, head.labels if head else self.options.named_labels
        examples = self._as_written(file, head, needs_labels)
        if head and len(examples) * len(known) > MAX_PROBABILITIES:
            raise UserError(
                f"{file}: {len(examples):,} rows times {len(known):,} labels is over the limit of "
                f"{MAX_PROBABILITIES:,} probabilities. Split the file, or use wwm-tf predict, which has no limit."
            )
        separator = options.label_separator or getattr(head, "label_separator", None)
        reading = Reading(known or options.preset.labels, separator)
        self._problem.read_labels(examples, reading)
        flaw = functools.partial(self._problem.flaw, known=frozenset(known))
        if not needs_labels:
            if empty := sum(example.is_empty for example in examples):
                _log.warning(f"{file}: {empty:,} of {len(examples):,} rows have no text. Their results are null.")
            label_rules.keep_for_scoring(file.path, examples, flaw)
            return examples
        examples = label_rules.usable(file.path, examples)
        is_usual = {example.label for example in examples} <= {*options.preset.labels}
        if not (known or is_usual or options.labels == label_rules.ALL):
            self._problem.check_new_labels(file.path, examples)
        label_rules.refuse_flaws(examples, flaw, may_name_labels=not self._problem.reads_scores)
        return examples

    def _as_written(self, file: DataFile, head: ClassifierConfig | None, needs_labels: bool) -> list[LabelledText]:
        """Reads the rows, and settles which kind of label they have."""
        options, preset = self.options, self.options.preset
        if head:
            self._use(head.problem_type)
        columns = ColumnOptions(**{name: getattr(options, name) for name in fields_of(ColumnOptions)})
        if not needs_labels and options.predict_header is not None:
            columns = dataclasses.replace(columns, header=options.predict_header)
        source = head or preset
        labels = head.labels if head else options.named_labels or preset.labels
        expected = Expected(
            needs_labels, labels, source.takes_pairs, are_scores=self._problem.reads_scores, layout=source.layout
        )
        examples = preset.read(file, columns, expected)
        may_choose = not (head or options.declared_problem_type or options.labels == label_rules.ALL)
        if may_choose and any(len(example.listed_labels or ()) > 1 for example in examples):
            self._use("multi_label")
        return examples

    def stratum(self, example: LabelledText) -> Any:
        return example.label

    def token_counts(self, examples: Sequence[LabelledText], description: Description) -> Sequence[int]:
        if self.options.preset is not OWN_DATA:
            return ()
        pairs = [(example.text, example.text_b or "") for example in examples]
        rows = inputs.fitted_pairs(description.tokenizer(), pairs, description.config.max_position_embeddings)
        return [len(row["input_ids"]) for row, _ in rows]

    def new_head(self, training: Sequence[LabelledText], description: Description) -> ClassifierConfig:
        preset, takes_pairs = self.options.preset, training[0].text_b is not None
        head = self._problem.new_head(training, self.options.named_labels, preset.labels)
        _log.info("%s, with %s.", "Pairs" if takes_pairs else "Single texts", head.summary)
        head = dataclasses.replace(head, takes_pairs=takes_pairs, pair_truncation="transformers", layout=preset.layout)
        return self._with_options(head)

    def stored_head(self, head: ClassifierConfig) -> ClassifierConfig:
        """Only a model whose labels have no names takes their names from the options."""
        options, preset = self.options, self.options.preset
        if (declared := options.declared_problem_type) not in (None, head.problem_type):
            raise UserError(f"The options ask for --problem_type={declared}, but the model has {head.summary}.")
        self._use(head.problem_type)
        labels = head.labels
        if head.has_unnamed_labels and len(named := options.named_labels or preset.labels) == len(labels):
            labels = named
        if options.named_labels not in ((), labels):
            raise UserError(f"--labels: the model has {len(labels)} labels of its own, {head.listed_labels}.")
        takes_pairs = preset.takes_pairs if head.takes_pairs is None else head.takes_pairs
        head = dataclasses.replace(head, labels=labels, takes_pairs=takes_pairs, layout=preset.layout or head.layout)
        return self._with_options(head)

    def _with_options(self, head: ClassifierConfig) -> ClassifierConfig:
        """Each of these options declares the problem type, so only a multi-label head ever gets one."""
        given = {name: getattr(self.options, name) for name in MULTI_LABEL_OPTIONS}
        return dataclasses.replace(head, **{name: value for name, value in given.items() if value is not None})

    def saved_after_scoring(self, saved: ClassifierConfig, used: ClassifierConfig) -> ClassifierConfig:
        """The threshold is tuned on dev data after training, and the served model must give the scored labels."""
        tuned: dict[str, Any] = {"label_threshold": self.options.label_threshold}
        return saved if self.options.label_threshold is None else dataclasses.replace(saved, **tuned)

    def score(self, examples: Sequence[LabelledText], predictions: Sequence[Guess]) -> Scores | None:
        return _score(self._problem, examples, [guess.label for guess in predictions])

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[LabelledText]] | None:
        keys = values[0].keys() if isinstance(values[0], dict) else set()
        if not (problem := next((kind for kind in PROBLEMS.values() if {"text", kind.result_keys[0]} <= keys), None)):
            return None
        check_given(ClassificationOptions, predicted, given)
        preset, separator = PRESETS.get(given.pop("task_name", ""), OWN_DATA), given.pop("label_separator", None)
        if separator and problem is not PROBLEMS["multi_label"]:
            raise UserError(f"{predicted}: holds predictions for which --label_separator has no effect. Leave it out.")
        guesses, reading = _read_predictions(predicted, problem)
        takes_pairs = guesses[0].text_b is not None
        expected = Expected(True, reading.known, takes_pairs, are_scores=problem.reads_scores, layout=preset.layout)
        examples = preset.read(truth, ColumnOptions(**given), expected)
        check_aligned(truth, predicted, examples, guesses)
        problem.read_labels(examples, dataclasses.replace(reading, separator=separator))
        label_rules.usable(truth.path, examples)  # It counts the rows that are left out, and refuses if all are.
        for example, guess in zip(examples, guesses, strict=True):
            if guess.label is None and example.label is not None and not example.is_empty:
                raise UserError(f'{guess.place}: has no "{problem.result_keys[0]}", but {example.place} has one.')
        label_rules.refuse_flaws([*examples, *guesses], functools.partial(problem.flaw, known=frozenset()), False)
        scores = _score(problem, examples, [guess.label for guess in guesses])
        assert scores
        return scores, examples

    def prediction_files(
        self, examples: Sequence[LabelledText], predictions: Sequence[Guess], head: ClassifierConfig
    ) -> Mapping[str, Iterable[str]]:
        lines = map(functools.partial(_json_line, head), examples, predictions)
        return {"predictions.jsonl": lines, "test_results.tsv": map(_outputs_line, examples, predictions)}


def _read_predictions(file: DataFile, problem: Problem[Any, Any]) -> tuple[list[LabelledText], Reading]:
    """Returns the predictions, and as many of the model's labels as they show."""
    known: dict[str, None] = {}
    item_types: set[type] = set()

    def reduced(row: tables.Row) -> tables.Row:
        label, probabilities = row.fields.get(problem.result_keys[0]), row.fields.get("probabilities")
        known.update(dict.fromkeys(probabilities if isinstance(probabilities, dict) else ()))
        item_types.update(map(type, label if isinstance(label, list) else ()))
        texts = {key: row.fields[key] for key in ("text", "text_b") if key in row.fields}
        return row._replace(fields=texts | {"label": label})

    table = tables.Table(file.path, map(reduced, tables.json_rows(file, file.each_line())), "records")
    guesses = list(texts_of(table, ColumnOptions(), Expected(False)))
    is_ordered = bool(known)
    if not (is_ordered or problem.reads_scores):
        known.update((name, None) for guess in guesses for name in guess.listed_labels or [guess.label] if name)
    reading = Reading(tuple(known), is_ordered=is_ordered)
    problem.read_labels(guesses, dataclasses.replace(reading, are_names=item_types == {str}))
    return guesses, reading


def _json_line(head: ClassifierConfig, example: LabelledText, guess: Guess) -> str:
    texts = {"text": example.text} | ({} if example.text_b is None else {"text_b": example.text_b})
    result = PROBLEMS[head.problem_type].record(head, guess)
    return as_json(texts | (dict.fromkeys(result) if example.is_empty else result))


def _outputs_line(example: LabelledText, guess: Guess) -> str:
    values = guess.outputs * (math.nan if example.is_empty else 1)
    return "\t".join(f"{value:.8g}" for value in values.tolist()) + "\n"


def _score(problem: Problem[Any, Any], examples: Sequence[LabelledText], predicted: Sequence[Any]) -> Scores | None:
    """Scores the examples that have a text and a label. Returns None if there are none."""
    both = zip(examples, predicted, strict=True)
    pairs = [(example.label, guess) for example, guess in both if example.label is not None and not example.is_empty]
    return problem.score(*zip(*pairs, strict=True)) if pairs else None

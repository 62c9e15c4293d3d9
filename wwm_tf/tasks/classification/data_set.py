"""A classifier's files: its labels, its scores and its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError, some_of
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import ClassifierConfig
from wwm_tf.readers.columns import ColumnFlags, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText
from wwm_tf.results import Classification
from wwm_tf.tasks.classification import metrics
from wwm_tf.tasks.classification.presets import Preset
from wwm_tf.tasks.classification.task import ClassificationTask
from wwm_tf.tasks.fine_tuning.recipe import Recipe
from wwm_tf.tasks.fine_tuning.scores import Scores, as_json, in_label_order
from wwm_tf.tasks.fine_tuning.task import DataSet

MAX_LABELS = 50_000

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ClassificationData(DataSet[LabelledText, Classification, ClassifierConfig]):
    head_type = ClassifierConfig
    deciding_metric = "eval_accuracy"

    preset: Preset
    columns: ColumnFlags
    predict_header: bool | None
    labels: tuple[str, ...]  # Those of --labels, if it is given.

    def recipe(self, description: Description) -> Recipe:
        return self.preset.recipe

    def read(self, file: DataFile, head: ClassifierConfig | None, needs_labels: bool) -> list[LabelledText]:
        preset, known = self.preset, frozenset(head.labels if head else self.labels)
        expected = Expected(needs_labels, known or preset.labels, head.takes_pairs if head else preset.takes_pairs)
        columns = self.columns
        if not needs_labels and self.predict_header is not None:
            columns = dataclasses.replace(columns, header=self.predict_header)
        examples = preset.read(file, columns, expected)
        stranger = next((example for example in examples if known and example.label not in known), None)
        if stranger and needs_labels:
            raise UserError(
                f"{stranger.place}: the label {stranger.label!r} is not one of the model's ({some_of(known, 5)}). "
                "Mend the row, or name all the labels with --labels."
            )
        # Other tools want a label on every row, so a file for prediction often has a dummy.
        if not needs_labels and (stranger or len({example.label for example in examples}) == 1):
            if stranger and any(example.label in known for example in examples):
                _log.warning("%s: has no label that the model knows, so the file is not scored.", stranger.place)
            return [dataclasses.replace(example, label=None) for example in examples]
        return examples

    def new_head(self, training: Sequence[LabelledText], description: Description) -> ClassifierConfig:
        labels = self.labels or tuple(in_label_order({example.label for example in training if example.label}))
        if not self.labels and set(labels) <= set(self.preset.labels):
            labels = self.preset.labels
        if not 1 < len(labels) <= MAX_LABELS:
            raise UserError(
                f"{training[0].place.rpartition(':')[0]}: a classifier needs 2 to {MAX_LABELS:,} labels, not "
                f"{len(labels):,} ({some_of(labels)}). Check --label_column."
            )
        head = ClassifierConfig(labels, takes_pairs=training[0].text_b is not None)
        _log.info(
            "%s, with %d labels: %s.", "Pairs" if head.takes_pairs else "Single texts", len(labels), some_of(labels, 10)
        )
        return head

    def stored_head(self, head: ClassifierConfig) -> ClassifierConfig:
        """Only a model that numbers its labels takes their names from the flags."""
        labels, is_unnamed = head.labels, head.takes_pairs is None and head == head.numbered(len(head.labels))
        if is_unnamed and len(named := self.labels or self.preset.labels) == len(labels):
            labels = named
        if self.labels not in ((), labels):
            raise UserError(f"--labels: the model has {len(labels)} labels of its own, {some_of(labels, 5)}.")
        return ClassifierConfig(labels, self.preset.takes_pairs if head.takes_pairs is None else head.takes_pairs)

    def task(self, description: Description, head: ClassifierConfig, execution: Execution) -> ClassificationTask:
        return ClassificationTask(description, head, execution)

    def score(self, examples: Sequence[LabelledText], predictions: Sequence[Classification]) -> Scores | None:
        wanted = [example.label for example in examples if example.label]
        return metrics.score(wanted, [result.label for result in predictions]) if wanted else None

    def prediction_files(
        self, examples: Sequence[LabelledText], predictions: Sequence[Classification], head: ClassifierConfig
    ) -> Mapping[str, str]:
        named = []
        for example, result in zip(examples, predictions, strict=True):
            texts = {"text": example.text} | ({} if example.text_b is None else {"text_b": example.text_b})
            named.append(as_json({**texts, "label": result.label, "probability": round(result.probability, 6)}))
        table = ("\t".join(f"{value:.8g}" for value in result.probabilities.values()) + "\n" for result in predictions)
        return {"predictions.jsonl": "".join(named), "test_results.tsv": "".join(table)}

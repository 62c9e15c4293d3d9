"""The options of classification."""

import dataclasses

from wwm_tf.errors import FlagError
from wwm_tf.options import uncompared_option
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.tasks.classification.labels import ALL
from wwm_tf.tasks.classification.presets import OWN_DATA, PRESETS, Preset
from wwm_tf.tasks.fine_tuning.options import PREDICTION, FineTuningOptions
from wwm_tf.tasks.recipe import Recipe

PROBLEM_TYPES = ("single_label", "multi_label", "regression")
MULTI_LABEL_OPTIONS = ("label_separator", "label_threshold")  # They are saved with the model.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOptions(ColumnOptions):
    label_separator: str | None = uncompared_option(
        None, "What stands between the labels of a multi-label file. The default is a comma."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassificationOptions(FineTuningOptions, LabelOptions):
    prediction_files = ("predictions.jsonl", "test_results.tsv")

    task_name: str | None = uncompared_option(None, "A known data set, whose defaults are then used.", choices=PRESETS)
    problem_type: str | None = uncompared_option(
        None,
        "Whether a text has one label, any number of labels, or a score. "
        "The default is multi_label if the labels are lists, and otherwise single_label.",
        choices=PROBLEM_TYPES,
    )
    label_threshold: float | None = uncompared_option(
        None,
        "A multi-label model gives the labels whose probability is above this. It is saved with the model. "
        "The default is 0.5.",
        least=0,
        most=1,
    )
    predict_header: bool | None = uncompared_option(None, "Overrides --header for --predict_file.", needs=PREDICTION)
    labels: str | None = uncompared_option(
        None,
        "All the labels in order, separated by commas. By default, they come from the training file. "
        f"Pass {ALL} to confirm that values which look like scores or lists are classes.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.header and self.predict_header is None and "predict" in self.actions and len(self.actions) > 1:
            raise FlagError("Does --predict_file have a header too? Pass --predict_header or --nopredict_header.")
        if len(set(self.named_labels) - {""}) < len(self.named_labels):
            raise FlagError("--labels names a label twice, or an empty one.")
        declared = self._declarations
        for flag, problem_type in declared.items():
            if problem_type != self.declared_problem_type:
                first = f"--{next(iter(declared))} asks for {self.declared_problem_type}"
                raise FlagError(f"{first}, but --{flag} is for {problem_type}. Leave one of them out.")
        if self.labels and self.declared_problem_type == "regression":
            raise FlagError("--labels has no effect on a regression. Leave it out.")

    @property
    def _declarations(self) -> dict[str, str]:
        """Returns the problem type that each of the given flags implies."""
        implied = {"problem_type": self.problem_type, "task_name": self.task_name and self.preset.problem_type}
        implied |= {name: "multi_label" for name in MULTI_LABEL_OPTIONS if getattr(self, name) is not None}
        return {flag: problem_type for flag, problem_type in implied.items() if problem_type}

    @property
    def declared_problem_type(self) -> str | None:
        return next(iter(self._declarations.values()), None)

    @property
    def named_labels(self) -> tuple[str, ...]:
        return () if self.labels in (None, ALL) else tuple(map(str.strip, str(self.labels).split(",")))

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.task_name or "", OWN_DATA)

    @property
    def preset_recipe(self) -> Recipe:
        return self.preset.recipe

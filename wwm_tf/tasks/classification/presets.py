"""The data sets that --task_name knows. docs/classification.md says where each recipe comes from."""

import dataclasses
from collections.abc import Mapping

from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import LabelledText, read_texts
from wwm_tf.tasks.recipe import Recipe, stable_recipe

_BINARY = ("0", "1")
_INFERENCE = ("contradiction", "entailment", "neutral")  # In the order of Google's checkpoints.


@dataclasses.dataclass(frozen=True)
class Preset:
    recipe: Recipe
    labels: tuple[str, ...] = ()  # They are used if the model does not name its labels.
    takes_pairs: bool | None = None
    language: str = ""
    label_spellings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    labelled_columns: ColumnOptions | None = None  # For files whose columns cannot be guessed.
    layout: str = ""  # For files whose texts are made from several fields. See readers/layouts.py.
    problem_type: str = "single_label"

    def read(self, file: DataFile, columns: ColumnOptions, expected: Expected) -> list[LabelledText]:
        if expected.needs_labels and columns == ColumnOptions():
            columns = self.labelled_columns or columns
        examples = read_texts(file, columns, expected, self.language)
        for example in examples:
            if example.label in self.label_spellings and example.label not in expected.labels:
                example.label = self.label_spellings[example.label]
        return examples


_XNLI_TRAINING = ["multinli/multinli.train.zh.tsv", "multinli.train.zh.tsv"]
_XNLI = Recipe(128, 2, 3e-5, 32, {"train": _XNLI_TRAINING, "eval": ["xnli.dev.tsv"], "predict": ["xnli.test.tsv"]})
_GOOGLES = Recipe(128, 3, 5e-5)
_MNLI_FILES = {"eval": ["dev_matched.tsv"], "predict": ["test_matched.tsv"]}
_COLA_COLUMNS = ColumnOptions(text_column="4", label_column="2", header=False)
# The second names are FewCLUE's, and OCNLI also has smaller training files.
_CLUE_FILES = {
    "train": ["train.json", "train_few_all.json", "train.50k.json"],
    "eval": ["dev.json", "dev_few_all.json"],
}
_TNEWS_LABELS = tuple(str(number) for number in range(100, 117) if number not in (105, 111))

OWN_DATA = Preset(stable_recipe(128, 3, 5e-5))
PRESETS = {
    "xnli": Preset(_XNLI, _INFERENCE, True, "zh", {"contradictory": "contradiction"}),
    "lcqmc": Preset(Recipe(128, 3, 2e-5), _BINARY, True),
    "bq": Preset(Recipe(128, 3, 3e-5), _BINARY, True),
    "chnsenticorp": Preset(Recipe(256, 3, 2e-5), _BINARY, False),
    "thucnews": Preset(Recipe(512, 3, 2e-5), (), False),
    "tnews": Preset(stable_recipe(128, 3, 2e-5, 32, _CLUE_FILES), _TNEWS_LABELS, False),
    "iflytek": Preset(stable_recipe(256, 5, 3e-5, 32, _CLUE_FILES), tuple(map(str, range(119))), False),
    "afqmc": Preset(stable_recipe(128, 3, 2e-5, 32, _CLUE_FILES), _BINARY, True),
    "ocnli": Preset(stable_recipe(128, 3, 3e-5, 32, _CLUE_FILES), _INFERENCE, True),
    "cmnli": Preset(stable_recipe(128, 2, 3e-5, 32, _CLUE_FILES), _INFERENCE, True),
    "csl": Preset(stable_recipe(256, 5, 2e-5, 32, _CLUE_FILES), _BINARY, True, layout="csl"),
    "wsc": Preset(stable_recipe(256, 10, 2e-5, 16, _CLUE_FILES), ("true", "false"), False, layout="wsc"),
    "stsb": Preset(stable_recipe(128, 3, 5e-5), (), True, problem_type="regression"),
    "cola": Preset(_GOOGLES, _BINARY, False, labelled_columns=_COLA_COLUMNS),
    "mnli": Preset(dataclasses.replace(_GOOGLES, file_names=_MNLI_FILES), _INFERENCE, True),
    "mrpc": Preset(_GOOGLES, _BINARY, True),
}

"""The options of question answering, and the data sets that --task_name knows."""

import dataclasses

from wwm_tf.options import option, uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.recipe import Recipe

# The Chinese recipes are those of the BERT-wwm paper, and the others are Google's.
OWN_DATA, _CHINESE = Recipe(384, 3, 5e-5), Recipe(512, 2, 3e-5)
PRESETS = {"cmrc2018": _CHINESE, "drcd": _CHINESE, "cjrc": Recipe(512, 2, 4e-5), "squad": Recipe(384, 2, 3e-5)}
METRICS = {"cmrc2018": "cmrc2018", "drcd": "cmrc2018", "cjrc": "cjrc", "squad": "squad"}
# The most tokens in an answer, by metric. A Chinese token is one character, so Google's 30 is too few.
MAX_ANSWER_LENGTHS = {"cmrc2018": 100, "cjrc": 160, "squad": 30}
_SAVED = "The default is the value that is saved with the model, or else"


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuestionAnsweringOptions(FineTuningOptions):
    prediction_files = ("predictions.json", "nbest_predictions.json", "null_odds.json", "result.json")

    task_name: str | None = uncompared_option(None, "A known data set, with its defaults and metric.", choices=PRESETS)
    doc_stride: int | None = uncompared_option(None, f"The stride of the windows, in tokens. {_SAVED} 128.", least=1)
    max_query_length: int | None = uncompared_option(None, f"The most tokens of a question. {_SAVED} 64.", least=1)
    max_answer_length: int | None = uncompared_option(
        None, f"The most tokens of an answer. {_SAVED} 100, or 160 for CJRC and 30 for SQuAD.", least=1
    )
    n_best_size: int = uncompared_option(20, "The number of candidates in nbest_predictions.json.", least=1)
    version_2_with_negative: bool | None = option(
        None, "Whether a question may have no answer. By default, it may if the training file has such questions."
    )
    null_score_diff_threshold: float | None = uncompared_option(
        None, f"The model gives no answer if that outscores the best answer by more than this. {_SAVED} 0."
    )
    verbose_logging: bool = uncompared_option(False, "Name every question whose answers are not in its passage.")

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

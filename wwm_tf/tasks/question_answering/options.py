"""The options of question answering."""

import dataclasses

from wwm_tf.options import option, uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.question_answering.presets import OWN_DATA, PRESETS
from wwm_tf.tasks.recipe import Recipe

_AS_TRAINED = "By default as in training, or else"


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuestionAnsweringOptions(FineTuningOptions):
    prediction_files = ("predictions.json", "nbest_predictions.json", "null_odds.json", "result.json")

    task_name: str | None = uncompared_option(
        None, "A known data set, with its recipe and metric. Otherwise the file picks the metric.", choices=PRESETS
    )
    doc_stride: int | None = uncompared_option(
        None, f"Tokens from one window's start to the next. {_AS_TRAINED} 128.", least=1
    )
    max_query_length: int | None = uncompared_option(
        None, f"The most tokens kept of a question. {_AS_TRAINED} 64.", least=1
    )
    max_answer_length: int | None = uncompared_option(
        None, f"The most tokens in an answer. {_AS_TRAINED} 100, or 160 for CJRC and 30 for SQuAD.", least=1
    )
    n_best_size: int = uncompared_option(20, "Candidates for each question in nbest_predictions.json.", least=1)
    version_2_with_negative: bool | None = option(
        None, "Whether a question may have no answer. By default, if the training file had such questions."
    )
    null_score_diff_threshold: float | None = uncompared_option(
        None,
        "The model gives no answer if that choice leads the best answer by more than this. The value is saved with "
        "the model. By default it is the saved value, or else 0.",
    )
    verbose_logging: bool = uncompared_option(False, "Name every question whose answers are not in its passage.")

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

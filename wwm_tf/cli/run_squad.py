"""Trains, evaluates or runs a reader that answers questions from a passage."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli import fine_tuning
from wwm_tf.cli.flags import flag, subset
from wwm_tf.cli.shared_flags import uncompared_flag
from wwm_tf.tasks.question_answering.presets import OWN_DATA, PRESETS

if TYPE_CHECKING:
    from wwm_tf.tasks.question_answering.data_set import ReadingData

_AS_TRAINED = "By default as in training, or else"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    task_name: str | None = uncompared_flag(
        None, "A known data set, with its recipe and metric. Otherwise the file picks the metric.", choices=PRESETS
    )
    doc_stride: int | None = uncompared_flag(
        None, f"Tokens from one window's start to the next. {_AS_TRAINED} 128.", least=1
    )
    max_query_length: int | None = uncompared_flag(
        None, f"The most tokens kept of a question. {_AS_TRAINED} 64.", least=1
    )
    max_answer_length: int | None = uncompared_flag(
        None, f"The most tokens in an answer. {_AS_TRAINED} 100, or 160 for CJRC and 30 for SQuAD.", least=1
    )
    n_best_size: int = uncompared_flag(20, "Candidates for each question in nbest_predictions.json.", least=1)
    version_2_with_negative: bool | None = flag(
        None, "Whether a question may have no answer. By default, if the training file had such questions."
    )
    null_score_diff_threshold: float | None = uncompared_flag(
        None,
        "The reader gives no answer if that choice leads the best answer by more than this. The value is saved with "
        "the model. By default it is the saved value, or else 0.",
    )
    verbose_logging: bool = uncompared_flag(False, "Name every question whose answers are not in its passage.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(fine_tuning.FineTuningFlags, _OwnFlags):
    head_kind = "reader"


def run(flags: Flags) -> None:
    def make_data() -> "ReadingData":
        from wwm_tf.tasks.question_answering.data_set import ReadingData

        return subset(ReadingData, flags)

    fine_tuning.run(flags, PRESETS.get(flags.task_name or "", OWN_DATA), make_data)

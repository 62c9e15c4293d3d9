"""Trains, evaluates or runs a tagger of named entities."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli import fine_tuning
from wwm_tf.cli.flags import flag, subset
from wwm_tf.modeling.head_configs import TAGGERS
from wwm_tf.tasks.tagging.presets import OWN_DATA, PRESETS

if TYPE_CHECKING:
    from wwm_tf.tasks.tagging.data_set import TaggingData


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    task_name: str | None = flag(None, "A known data set, with its recipe. Leave it out for your own.", choices=PRESETS)
    head: str | None = flag(None, "By default crf over BERT, and bilstm_crf with no checkpoint.", choices=TAGGERS)
    rnn_size: int | None = flag(None, "Units in each direction of the LSTM or GRU. By default 128.", least=1, most=8192)
    embedding_size: int = flag(128, "The width of a character's embedding, with no checkpoint.", least=1, most=8192)
    crf_lr_multiplier: float | None = flag(
        None, "The CRF's learning rate, as a multiple of --learning_rate. By default 100 over BERT, else 1.", least=0
    )
    rnn_lr_multiplier: float | None = flag(None, "Likewise the LSTM's or GRU's: 30 over BERT, else 1.", least=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(fine_tuning.FineTuningFlags, _OwnFlags):
    pass


def run(flags: Flags) -> None:
    def make_data() -> "TaggingData":
        from wwm_tf.tasks.tagging.data_set import TaggingData

        return subset(TaggingData, flags)

    fine_tuning.run(flags, PRESETS.get(flags.task_name or "", OWN_DATA), make_data)

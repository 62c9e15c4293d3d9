"""Trains, evaluates or runs a tagger of named entities."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli import fine_tuning
from wwm_tf.cli.flags import FlagError, Need, flag, given, subset
from wwm_tf.cli.shared_flags import TRAINING, uncompared_flag
from wwm_tf.modeling.head_configs import LEXICON_ENCODERS, TAGGERS, WORD_STRATEGIES
from wwm_tf.tasks.tagging.presets import OWN_DATA, PRESETS
from wwm_tf.tasks.tagging.sentence_format import OFFSET_UNITS, PREDICT_LAYOUTS, SentenceFormat

if TYPE_CHECKING:
    from wwm_tf.tasks.tagging.data_set import TaggingData

_WC_LSTM = Need("--lexicon_encoder=wc_lstm", lambda settings: settings.lexicon_encoder == "wc_lstm")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TagFlags:
    """How a file gives its entities. The score command has these flags too."""

    tag_names: str | None = uncompared_flag(None, "The tags that the numbers 0, 1, 2 stand for, such as O,B-LOC,I-LOC.")
    offset_unit: str | None = uncompared_flag(
        None, "What an entity's offsets count, where its own text does not show it.", choices=OFFSET_UNITS
    )
    inclusive_ends: bool | None = uncompared_flag(
        None, "Whether an entity's end is its last character, where its own text does not show it."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FileFlags:
    text_column: str | None = uncompared_flag(None, "The column of the text or tokens: its name, or its number from 1.")
    label_column: str | None = uncompared_flag(None, "The column of the tags or entities: its name, or its number.")
    header: bool | None = uncompared_flag(None, "Whether a table's first row is a header. By default, its names tell.")
    predict_layout: str | None = uncompared_flag(
        None,
        "With lines, each line of the file to predict is a sentence. With columns, each line is a token.",
        choices=PREDICT_LAYOUTS,
        needs=fine_tuning.PREDICTION,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    task_name: str | None = uncompared_flag(
        None, "A known data set, with its recipe. Leave it out for your own.", choices=PRESETS
    )
    head: str | None = uncompared_flag(
        None, "By default crf over BERT, and bilstm_crf with no checkpoint.", choices=TAGGERS
    )
    lexicon_encoder: str | None = uncompared_flag(
        None, "A layer that reads the words of a list.", choices=LEXICON_ENCODERS
    )
    lexicon_file: str | None = uncompared_flag(
        None,
        "Word lists or word2vec text, separated by commas. By default, the words of the training text.",
        needs=[TRAINING, given("lexicon_encoder")],
    )
    word_strategy: str | None = uncompared_flag(
        None, "How wc_lstm sums words up. By default longest.", choices=WORD_STRATEGIES, needs=[TRAINING, _WC_LSTM]
    )
    rnn_size: int | None = uncompared_flag(
        None,
        "Units in each direction. By default 128, or as in the lexicon encoder's paper.",
        least=1,
        most=8192,
        needs=TRAINING,
    )
    embedding_size: int | None = uncompared_flag(
        None,
        "A character's width, with no checkpoint. By default 128, or 50 with a lexicon.",
        least=1,
        most=8192,
        needs=TRAINING,
    )
    crf_lr_multiplier: float | None = flag(
        None,
        "The CRF's learning rate, as a multiple of --learning_rate. By default 100 over BERT, else 1.",
        least=0,
        needs=TRAINING,
    )
    rnn_lr_multiplier: float | None = flag(
        None, "The same for the recurrent or lexicon layers. By default 30 over BERT, else 1.", least=0, needs=TRAINING
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(fine_tuning.FineTuningFlags, TagFlags, _FileFlags, _OwnFlags):
    head_kind = "tagger"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lexicon_encoder and self.head not in (None, "crf", "softmax"):
            raise FlagError(f"--lexicon_encoder has its own recurrent layers. Leave --head={self.head} out.")

    @property
    def sentence_format(self) -> SentenceFormat:
        return SentenceFormat(**vars(subset(TagFlags, self)), **vars(subset(_FileFlags, self)))


def run(flags: Flags) -> None:
    def make_data() -> "TaggingData":
        from wwm_tf.tasks.tagging.data_set import TaggingData

        return subset(TaggingData, flags)

    fine_tuning.run(flags, PRESETS.get(flags.task_name or "", OWN_DATA), make_data)

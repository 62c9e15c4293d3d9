"""The options of tagging."""

import dataclasses

from wwm_tf.errors import FlagError
from wwm_tf.options import Need, given, option, uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS, TAGGERS, WORD_STRATEGIES
from wwm_tf.tasks.tagging.presets import OWN_DATA, PRESETS
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.training.options import TRAINING

_WC_LSTM = Need("--lexicon_encoder=wc_lstm", lambda options: options.lexicon_encoder == "wc_lstm")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingOptions(FineTuningOptions, SentenceFormat):
    reads_pairs = False

    task_name: str | None = uncompared_option(
        None, "A known data set, with its recipe. Leave it out for your own.", choices=PRESETS
    )
    head: str | None = uncompared_option(
        None, "By default crf over BERT, and bilstm_crf with no checkpoint.", choices=TAGGERS
    )
    lexicon_encoder: str | None = uncompared_option(
        None, "A layer that reads the words of a list.", choices=LEXICON_ENCODERS
    )
    lexicon_file: str | None = uncompared_option(
        None,
        "Word lists or word2vec text, separated by commas. By default, the words of the training text.",
        needs=[TRAINING, given("lexicon_encoder")],
    )
    word_strategy: str | None = uncompared_option(
        None, "How wc_lstm sums words up. By default longest.", choices=WORD_STRATEGIES, needs=[TRAINING, _WC_LSTM]
    )
    rnn_size: int | None = uncompared_option(
        None,
        "Units in each direction. By default 128, or as in the lexicon encoder's paper.",
        least=1,
        most=8192,
        needs=TRAINING,
    )
    embedding_size: int | None = uncompared_option(
        None,
        "A character's width, with no checkpoint. By default 128, or 50 with a lexicon.",
        least=1,
        most=8192,
        needs=TRAINING,
    )
    crf_lr_multiplier: float | None = option(
        None,
        "The CRF's learning rate, as a multiple of --learning_rate. By default 100 over BERT, else 1.",
        least=0,
        needs=TRAINING,
    )
    rnn_lr_multiplier: float | None = option(
        None, "The same for the recurrent or lexicon layers. By default 30 over BERT, else 1.", least=0, needs=TRAINING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lexicon_encoder and self.head not in (None, "crf", "softmax"):
            raise FlagError(f"--lexicon_encoder has its own recurrent layers. Leave --head={self.head} out.")

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

"""The options of tagging, its default settings, and the data sets that --task_name knows."""

import dataclasses
import functools

from wwm_tf.errors import FlagError
from wwm_tf.options import Need, given, uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions, training_option
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS, TAGGERS, WORD_STRATEGIES, PointerConfig
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.training.options import TRAINING

# Weibo's download also holds the files with its first, unrevised labels.
_WEIBO = "weiboNER_2nd_conll"
_WEIBO_FILES = {"train": [f"{_WEIBO}.train"], "eval": [f"{_WEIBO}.dev"], "predict": [f"{_WEIBO}.test"]}

OWN_DATA = Recipe(256, 5, 3e-5, 16)
# By lexicon encoder. None stands for a tagger without one.
WITHOUT_BERT = {
    None: Recipe(256, 20, 5e-3),
    "lattice": Recipe(256, 15, 5e-3),
    "wc_lstm": Recipe(256, 15, 5e-3),
    "multi_digraph": Recipe(256, 10, 1e-3),
    "cgn": Recipe(256, 8, 4e-3),
    "lgn": Recipe(256, 10, 3e-3),
    "soft_lexicon": Recipe(256, 15, 4e-3),
}
PRESETS = {  # Small data sets take smaller batches.
    "msra": Recipe(256, 5, 3e-5),
    "peopledaily": Recipe(256, 3, 3e-5),
    "resume": Recipe(256, 4, 3e-5, 16),
    "weibo": Recipe(256, 10, 3e-5, 16, _WEIBO_FILES),
    "cluener": Recipe(256, 4, 3e-5),
    "cmeee": Recipe(256, 5, 3e-5, 16),
}

# New layers over BERT would hardly learn at BERT's own learning rate. The keys are prefixes of tensor names.
MULTIPLIERS_OVER_BERT = {"crf/": 100.0, "rnn/": 30.0, "lexicon/": 30.0}
POINTER_MULTIPLIERS = dict.fromkeys(PointerConfig.scopes, 30.0)
_WC_LSTM = Need("--lexicon_encoder=wc_lstm", lambda options: options.lexicon_encoder == "wc_lstm")
_size_option = functools.partial(uncompared_option, None, least=1, most=8192, needs=TRAINING)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggingOptions(FineTuningOptions, SentenceFormat):
    reads_pairs = False

    task_name: str | None = uncompared_option(None, "A known data set, whose defaults are then used.", choices=PRESETS)
    head: str | None = uncompared_option(
        None,
        "By default, crf over BERT, or global_pointer if entities nest, and bilstm_crf without BERT.",
        choices=TAGGERS,
    )
    lexicon_encoder: str | None = uncompared_option(None, "The layer that uses a word list.", choices=LEXICON_ENCODERS)
    lexicon_file: str | None = uncompared_option(
        None,
        "Word lists or word2vec text files, separated by commas. By default, the words come from the training text.",
        needs=[TRAINING, given("lexicon_encoder")],
    )
    word_strategy: str | None = uncompared_option(
        None, "How wc_lstm pools words. The default is longest.", choices=WORD_STRATEGIES, needs=[TRAINING, _WC_LSTM]
    )
    rnn_size: int | None = _size_option("Units in each direction: by default 128, or the lexicon encoder's own.")
    embedding_size: int | None = _size_option("The embedding width without BERT: by default 128, or 50 with a lexicon.")
    crf_lr_multiplier: float | None = training_option(
        None, "Multiplies the learning rate of the CRF. The default is 100 over BERT, and otherwise 1.", least=0
    )
    rnn_lr_multiplier: float | None = training_option(
        None, "The same for recurrent or lexicon layers. The default is 30 over BERT, and otherwise 1.", least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lexicon_encoder and self.head not in (None, "crf", "softmax"):
            raise FlagError(f"--lexicon_encoder has its own recurrent layers. Leave --head={self.head} out.")

    @property
    def preset_recipe(self) -> Recipe:
        return PRESETS.get(self.task_name or "", OWN_DATA)

"""The options of data creation."""

import dataclasses
from typing import Any

from wwm_tf.checkpoints.options import TextOptions
from wwm_tf.errors import FlagError
from wwm_tf.options import REQUIRED, Need, Writes, given, option
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.options import RecipeOptions
from wwm_tf.readers.options import CorpusOptions

_BY_RECIPE = "unless the recipe differs."
_WORDS = Need("whole-word masks or markers", lambda options: options.finds_words)
_LTP = Need("--segmenter=ltp", lambda options: options.segmenter == "ltp")
_NO_PAIRS = Need("--nodo_next_sentence", lambda options: not (options.single_sentence_prob and options.makes_pairs))


def _records(name: str) -> Writes:
    def paths(options: Any) -> list[str]:
        from wwm_tf.pretraining.create import outputs

        return outputs.endangered_paths(getattr(options, name), options.num_shards if name == "output_file" else 1)

    return Writes(paths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreationOptions(RecipeOptions, CorpusOptions, TextOptions):
    input_file: str = option(REQUIRED, "Files, folders or globs, separated by commas. Also .gz, .bz2 and .xz.")
    output_file: str = option(
        REQUIRED,
        "Where the records go. Several names, separated by commas, share them.",
        writes=_records("output_file"),
    )
    vocab_file: str = option(REQUIRED, "A vocab.txt, a model's folder or zip, or a name on the Hugging Face hub.")
    eval_output_file: str | None = option(
        None, "Hold some text out of training, and put its records here.", writes=_records("eval_output_file")
    )
    eval_fraction: float | None = option(
        None,
        "The share of the text to hold out. By default 0.01.",
        least=1e-4,
        most=0.5,
        needs=given("eval_output_file"),
    )
    num_shards: int = option(1, "Split --output_file into this many, as NAME-00000-of-00008.", least=1, most=99999)

    do_whole_word_mask: bool = option(True, "Mask whole words. Otherwise single tokens, as the first BERT did.")
    whole_word_prob: float | None = option(
        None,
        f"The share of examples that are masked by words, and not by tokens. 1 {_BY_RECIPE}",
        least=0,
        most=1,
        needs=given("do_whole_word_mask"),
    )
    segmenter: str = option(
        "jieba",
        "What finds the words. ltp is the paper's; whitespace is for text already cut by spaces.",
        choices=["jieba", "ltp", "whitespace"],
        needs=_WORDS,
    )
    ltp_model: str = option(
        "LTP/legacy", "For --segmenter=ltp: a folder with cws_model.bin, or a name on the hub.", needs=_LTP
    )

    max_seq_length: int | None = option(
        None, "Tokens in a record, [CLS] and [SEP] included. By default 128.", least=5, most=4096
    )
    max_predictions_per_seq: int | None = option(
        None, "The most masked tokens in a record. By default it follows the length: 20 for 128.", least=1
    )
    masked_lm_prob: float = option(0.15, "The share of tokens to mask.", least=1e-3, most=1)
    short_seq_prob: float | None = option(
        None, f"The share of records that aim at a shorter, random length. 0.1 {_BY_RECIPE}", least=0, most=1
    )
    single_sentence_prob: float | None = option(
        None,
        f"Without pairs, the share of examples that are one sentence. 0 {_BY_RECIPE}",
        least=0,
        most=1,
        needs=_NO_PAIRS,
    )
    do_next_sentence: bool | None = option(
        None, "Make sentence pairs, as is the default. Otherwise full sequences, as for RoBERTa-wwm."
    )
    dynamic_masking: bool | None = option(
        None, "Write unmasked records with word ids, for training to mask anew each pass."
    )
    pack: bool = option(False, "Put several examples in each record, so that a TPU or GPU computes almost no padding.")
    dupe_factor: int | None = option(
        None,
        "Copies of the corpus, each masked differently. By default 10, 5 in a recipe, or 1 with --dynamic_masking.",
        least=1,
    )
    random_seed: int = option(12345, "Decides the pairs, the masks and the order.", least=0)
    num_workers: int | None = option(None, "The most processes to use. By default, one a core.", least=1)

    def __post_init__(self) -> None:
        if (self.max_predictions_per_seq or 0) > self.length:
            raise FlagError(
                f"--max_predictions_per_seq={self.max_predictions_per_seq} is more than --max_seq_length={self.length}."
            )

    @property
    def defaults(self) -> recipes.PretrainingRecipe:
        return self.chosen_recipe or recipes.RECIPES["bert_wwm"]  # Its data is Google's, with whole words.

    def or_default(self, name: str) -> Any:
        """The flag of this name, or else the recipe's field."""
        return getattr(self.defaults, name) if getattr(self, name) is None else getattr(self, name)

    @property
    def length(self) -> int:
        return self.max_seq_length or self.phase_length or recipes.PHASE_LENGTHS[1]

    @property
    def masks_words(self) -> bool:
        return self.do_whole_word_mask and self.or_default("whole_word_prob") > 0

    @property
    def finds_words(self) -> bool:
        """Whether the text must be segmented."""
        return self.masks_words

    @property
    def makes_pairs(self) -> bool:
        return self.defaults.next_sentence if self.do_next_sentence is None else self.do_next_sentence

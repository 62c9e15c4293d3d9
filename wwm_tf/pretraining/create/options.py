"""The options of data creation."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

from wwm_tf.checkpoints.options import TextOptions
from wwm_tf.errors import FlagError
from wwm_tf.options import REQUIRED, Need, Writes, given, option
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.options import RecipeOptions, share_option
from wwm_tf.readers.options import CorpusOptions

if TYPE_CHECKING:
    from wwm_tf.text.user_dict import UserDict

_BY_RECIPE = "unless the recipe sets it."
_WORDS = Need("whole-word masks or markers", lambda options: options.finds_words)
_LTP = Need("--segmenter=ltp", lambda options: options.segmenter == "ltp")
_NO_PAIRS = Need("--nodo_next_sentence", lambda options: not (options.single_sentence_prob and options.makes_pairs))

segmenter_option = functools.partial(
    option,
    "jieba",
    "The word segmenter. The paper used ltp. Use whitespace for text whose words are separated by spaces.",
    choices=["jieba", "ltp", "whitespace"],
)
ltp_model_option = functools.partial(
    option, "LTP/legacy", "LTP's model: a folder with cws_model.bin, or a name on the hub.", needs=_LTP
)


def _records(name: str) -> Writes:
    def paths(options: Any) -> list[str]:
        from wwm_tf.pretraining.create import outputs

        return outputs.endangered_paths(getattr(options, name), options.num_shards if name == "output_file" else 1)

    return Writes(paths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreationOptions(RecipeOptions, CorpusOptions, TextOptions):
    input_file: str = option(
        REQUIRED, "Files, folders or globs, separated by commas. Files may be compressed, or in a zip or tar."
    )
    output_file: str = option(
        REQUIRED, "Where to write records. Separate several files by commas.", writes=_records("output_file")
    )
    vocab_file: str = option(REQUIRED, "A vocab.txt, a model's folder or zip, or a name on the Hugging Face hub.")
    eval_output_file: str | None = option(
        None, "Hold some text out of training, and write its records here.", writes=_records("eval_output_file")
    )
    eval_fraction: float | None = option(
        None, "The share of text to hold out. By default 0.01.", least=1e-4, most=0.5, needs=given("eval_output_file")
    )
    num_shards: int = option(1, "Split --output_file into shards, named like NAME-00000-of-00008.", least=1, most=99999)

    do_whole_word_mask: bool = option(True, "Mask whole words. If false, mask single tokens, as the first BERT did.")
    whole_word_prob: float | None = share_option(
        None, f"The share of examples masked by whole words. It is 1 {_BY_RECIPE}", needs=given("do_whole_word_mask")
    )
    segmenter: str = segmenter_option(needs=_WORDS)
    ltp_model: str = ltp_model_option()
    user_dict: str | None = option(
        None, "Word lists, separated by commas. Their words are masked whole, with any segmenter.", needs=_WORDS
    )

    max_seq_length: int | None = option(
        None, "The number of tokens in a record, including [CLS] and [SEP]. By default 128.", least=5, most=4096
    )
    max_predictions_per_seq: int | None = option(
        None, "The maximum number of masked tokens in a record. By default it follows the length: 20 for 128.", least=1
    )
    masked_lm_prob: float = option(0.15, "The share of tokens to mask.", least=1e-3, most=1)
    short_seq_prob: float | None = share_option(
        None, f"The share of examples that get a shorter, random length. It is 0.1 {_BY_RECIPE}"
    )
    single_sentence_prob: float | None = share_option(
        None, f"Without pairs, the share of examples that are one sentence. It is 0 {_BY_RECIPE}", needs=_NO_PAIRS
    )
    do_next_sentence: bool | None = option(
        None, "Make sentence pairs, which is the default. If false, make full sequences, as for RoBERTa-wwm."
    )
    dynamic_masking: bool | None = option(None, "Write unmasked records, so that training draws new masks each epoch.")
    pack: bool = option(False, "Put several examples in each record, so that a TPU or GPU computes almost no padding.")
    dupe_factor: int | None = option(
        None, "How many copies of the corpus to mask. By default 10; 5 in a recipe; 1 with --dynamic_masking.", least=1
    )
    random_seed: int = option(12345, "The seed for the pairs, the masks and the order of the records.", least=0)
    num_workers: int | None = option(None, "The maximum number of processes. By default, one per core.", least=1)

    def __post_init__(self) -> None:
        if (masks := self.max_predictions_per_seq or 0) > self.length:
            raise FlagError(f"--max_predictions_per_seq={masks} is more than --max_seq_length={self.length}.")

    def or_default(self, name: str, recipe_name: str | None = None) -> Any:
        """Returns the option if it is given, and otherwise the recipe's value for it."""
        recipe = self.chosen_recipe or recipes.RECIPES["bert_wwm"]  # Its data is Google's, with whole-word masks.
        return getattr(recipe, recipe_name or name) if getattr(self, name) is None else getattr(self, name)

    @functools.cached_property
    def user_words(self) -> "UserDict | None":
        """The words of --user_dict. The files are read only once."""
        from wwm_tf.readers.word_lists import read_user_dict

        return read_user_dict(self.user_dict, self.word_list) if self.user_dict else None

    @property
    def length(self) -> int:
        return self.max_seq_length or self.phase_length or recipes.PHASE_LENGTHS[1]

    @property
    def finds_words(self) -> bool:
        """Whether the text must be segmented into words."""
        return self.do_whole_word_mask and self.or_default("whole_word_prob") > 0

    @property
    def makes_pairs(self) -> bool:
        return self.or_default("do_next_sentence", "next_sentence")

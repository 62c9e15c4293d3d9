"""Turns Chinese text into TFRecords with whole-word masks."""

import dataclasses
from typing import TYPE_CHECKING, Any

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, Need, Writes, flag, given
from wwm_tf.cli.marker_flags import MarkerFlags
from wwm_tf.cli.shared_flags import LOWER_CASE_HELP, CorpusFlags, RecipeFlags
from wwm_tf.errors import some_of
from wwm_tf.pretraining import recipes
from wwm_tf.readers.corpus import LAYOUTS, Corpus

if TYPE_CHECKING:
    from wwm_tf.pretraining.create.creation import CreationSettings, Summary

_NO_RECIPE = recipes.RECIPES["bert_wwm"]  # Its data is Google's, with whole words.
_BY_RECIPE = "unless the recipe differs."
_MARKERS = Need("markers, such as --markers=plain or --recipe=markbert", lambda settings: settings.has_markers)
_WORDS = Need("whole-word masks or markers", lambda settings: settings.masks_words or settings.has_markers)
_LTP = Need("--segmenter=ltp", lambda settings: settings.segmenter == "ltp")
_NO_PAIRS = Need("--nodo_next_sentence", lambda settings: not (settings.single_sentence_prob and settings.makes_pairs))


def _confusions(*kinds: str) -> list[Need]:
    what = " or ".join(f"--confusions={kind}" for kind in kinds)
    return [_MARKERS, Need(what, lambda settings: settings.confusions in (None, *kinds))]


def _records(name: str) -> Writes:
    def paths(settings: "Flags") -> list[str]:
        from wwm_tf.pretraining.create import outputs

        return outputs.endangered_paths(getattr(settings, name), settings.num_shards if name == "output_file" else 1)

    return Writes(paths)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    input_file: str = flag(REQUIRED, "Files, folders or globs, separated by commas. Also .gz, .bz2 and .xz.")
    output_file: str = flag(
        REQUIRED,
        "Where the records go. Several names, separated by commas, share them.",
        writes=_records("output_file"),
    )
    vocab_file: str = flag(REQUIRED, "A vocab.txt, a model's folder or zip, or a name on the Hugging Face hub.")
    eval_output_file: str | None = flag(
        None, "Hold some text out of training, and put its records here.", writes=_records("eval_output_file")
    )
    eval_fraction: float | None = flag(
        None,
        "The share of the text to hold out. By default 0.01.",
        least=1e-4,
        most=0.5,
        needs=given("eval_output_file"),
    )
    num_shards: int = flag(1, "Split --output_file into this many, as NAME-00000-of-00008.", least=1, most=99999)

    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    do_whole_word_mask: bool = flag(True, "Mask whole words. Otherwise single tokens, as the first BERT did.")
    whole_word_prob: float | None = flag(
        None,
        f"The share of examples that are masked by words, and not by tokens. 1 {_BY_RECIPE}",
        least=0,
        most=1,
        needs=given("do_whole_word_mask"),
    )
    segmenter: str = flag(
        "jieba",
        "What finds the words. ltp is the paper's; whitespace is for text already cut by spaces.",
        choices=["jieba", "ltp", "whitespace"],
        needs=_WORDS,
    )
    ltp_model: str = flag(
        "LTP/legacy", "For --segmenter=ltp: a folder with cws_model.bin, or a name on the hub.", needs=_LTP
    )

    max_seq_length: int | None = flag(
        None, "Tokens in a record, [CLS] and [SEP] included. By default 128.", least=5, most=4096
    )
    max_predictions_per_seq: int | None = flag(
        None, "The most masked tokens in a record. By default it follows the length: 20 for 128.", least=1
    )
    masked_lm_prob: float = flag(0.15, "The share of tokens to mask.", least=1e-3, most=1)
    short_seq_prob: float | None = flag(
        None, f"The share of records that aim at a shorter, random length. 0.1 {_BY_RECIPE}", least=0, most=1
    )
    single_sentence_prob: float | None = flag(
        None,
        f"Without pairs, the share of examples that are one sentence. 0 {_BY_RECIPE}",
        least=0,
        most=1,
        needs=_NO_PAIRS,
    )
    do_next_sentence: bool | None = flag(
        None, "Make sentence pairs, as is the default. Otherwise full sequences, as for RoBERTa-wwm."
    )
    dynamic_masking: bool | None = flag(
        None, "Write unmasked records with word ids, for training to mask anew each pass."
    )
    pack: bool = flag(False, "Put several examples in each record, so that a TPU or GPU computes almost no padding.")
    dupe_factor: int | None = flag(
        None,
        "Copies of the corpus, each masked differently. By default 10, 5 in a recipe, or 1 with --dynamic_masking.",
        least=1,
    )
    random_seed: int = flag(12345, "Decides the pairs, the masks and the order.", least=0)
    num_workers: int | None = flag(None, "The most processes to use. By default, one a core.", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _MarkBertFlags(MarkerFlags):
    unmarked_prob: float | None = flag(
        None, "The share of examples that get no markers. By default 0.3.", least=0, most=1, needs=_MARKERS
    )
    confusions: str | None = flag(
        None,
        "What replaces words, for the markers to detect. By default sound-alikes, and synonyms if a file gives them.",
        choices=["none", "sound", "synonyms", "both"],
        needs=Need(_MARKERS.what, lambda settings: settings.has_markers or settings.confusions == "none"),
    )
    replaced_word_prob: float = flag(
        0.3,
        "Of the words that could be replaced, the share that are.",
        least=0,
        most=1,
        needs=_confusions("sound", "synonyms", "both"),
    )
    synonyms_file: str | None = flag(
        None, "An Open Wordnet's .tab file, Cilin, or word vectors as text.", needs=_confusions("synonyms", "both")
    )
    sound_alikes_file: str | None = flag(
        None, "A word list to draw sound-alikes from, besides the corpus's words.", needs=_confusions("sound", "both")
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(_MarkBertFlags, RecipeFlags, CorpusFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if (self.max_predictions_per_seq or 0) > self.length:
            raise FlagError(
                f"--max_predictions_per_seq={self.max_predictions_per_seq} is more than --max_seq_length={self.length}."
            )
        if self.confusions in ("synonyms", "both") and not self.synonyms_file:
            raise FlagError(f"--confusions={self.confusions} needs --synonyms_file.")

    @property
    def defaults(self) -> recipes.PretrainingRecipe:
        return recipes.RECIPES[self.recipe] if self.recipe else _NO_RECIPE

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
    def has_markers(self) -> bool:
        return self.or_default("markers") not in (None, "none")

    @property
    def makes_pairs(self) -> bool:
        return self.defaults.next_sentence if self.do_next_sentence is None else self.do_next_sentence


def run(flags: Flags) -> None:
    from wwm_tf.cli.creation_settings import settings_of
    from wwm_tf.pretraining.create import creation, outputs, workers

    startup.import_tensorflow_for_urls(flags.input_file, flags.output_file, flags.eval_output_file, flags.vocab_file)
    planned = outputs.Outputs.plan(flags.output_file, flags.eval_output_file, flags.num_shards)
    corpus, settings = flags.corpus(flags.input_file, excluded=planned.all_paths()), settings_of(flags)
    summary = creation.create_records(corpus, planned, settings, flags.num_workers or workers.available_cores())
    _print_summary(corpus, settings, summary, planned.training, planned.held_out)


def _print_summary(
    corpus: Corpus, settings: "CreationSettings", summary: "Summary", training: list[str], held_out: list[str]
) -> None:
    from wwm_tf.pretraining.create.examples import describe

    for layout, count in corpus.layouts_read.items():
        print(f"Read {count:,} file{'s' * (count > 1)} as {layout} ({LAYOUTS[layout]}).")
    if corpus.empty_paths:
        print(f"Found no text in {some_of(corpus.empty_paths)}.")
    counts, text = summary.corpus, settings.text
    words = f" in {counts['words']:,} words ({text.segmenter})" if text.segmenter else ""
    print(
        f"{counts['documents']:,} document{'s' * (counts['documents'] > 1)}, {counts['tokens']:,} "
        f"{'lower-cased ' * text.do_lower_case}tokens{' and markers' * bool(text.markers)}{words}, "
        f"{counts['unknown'] / counts['tokens']:.2%} [UNK]"
        + (f", {counts['held_out'] / counts['tokens']:.1%} held out." if held_out else ".")
    )
    for paths, statistics in zip((training, held_out), summary.records.values(), strict=False):
        print(f"{some_of(paths, 1)}: {describe(statistics, settings.is_masked, settings.instances.next_sentence)}.")

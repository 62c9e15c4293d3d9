"""Turns Chinese text into TFRecords with whole-word masks."""

import dataclasses
import math
import os
from typing import TYPE_CHECKING

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, flag
from wwm_tf.cli.shared_flags import LOWER_CASE_HELP, RecipeFlags
from wwm_tf.data.corpus import LAYOUTS, Corpus, find_files
from wwm_tf.errors import some_of
from wwm_tf.training import recipes

if TYPE_CHECKING:
    from wwm_tf.data.creation import CreationSettings, Summary


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    input_file: str = flag(REQUIRED, "Files, folders or globs, separated by commas. Also .gz, .bz2 and .xz.")
    output_file: str = flag(REQUIRED, "Where the records go. Several names, separated by commas, share them.")
    vocab_file: str = flag(REQUIRED, "A vocab.txt, a model's folder or zip, or a name on the Hugging Face hub.")
    eval_output_file: str | None = flag(None, "Hold some text out of training, and put its records here.")
    eval_fraction: float = flag(0.01, "The share of the text to hold out.", least=1e-4, most=0.5)
    num_shards: int = flag(1, "Split --output_file into this many, as NAME-00000-of-00008.", least=1, most=99999)

    input_encoding: str = flag("utf-8", "The corpus's encoding. gb18030 also reads GBK and GB2312.")
    input_layout: str = flag(
        "auto",
        "How to read the files. " + "; ".join(f"{name}: {meaning}" for name, meaning in LAYOUTS.items()) + ".",
        choices=["auto", *LAYOUTS],
    )
    text_field: str | None = flag(None, 'The field of JSON lines to read, if not "text" or "content".')
    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    do_whole_word_mask: bool = flag(True, "Mask whole words. Otherwise single tokens, as the first BERT did.")
    segmenter: str = flag(
        "jieba",
        "What finds the words. ltp is the paper's; whitespace is for text already cut by spaces.",
        choices=["jieba", "ltp", "whitespace"],
    )
    ltp_model: str = flag("LTP/legacy", "For --segmenter=ltp: a folder with cws_model.bin, or a name on the hub.")

    max_seq_length: int | None = flag(
        None, "Tokens in a record, [CLS] and [SEP] included. By default 128.", least=5, most=4096
    )
    max_predictions_per_seq: int | None = flag(
        None, "The most masked tokens in a record. By default it follows the length: 20 for 128.", least=1
    )
    masked_lm_prob: float = flag(0.15, "The share of tokens to mask.", least=1e-3, most=1)
    short_seq_prob: float = flag(0.1, "The share of records that aim at a shorter, random length.", least=0, most=1)
    do_next_sentence: bool | None = flag(
        None, "Make sentence pairs, as is the default. Otherwise full sequences, as for RoBERTa-wwm."
    )
    dynamic_masking: bool = flag(False, "Write unmasked records with word ids, for training to mask anew each pass.")
    pack: bool = flag(False, "Put several examples in each record, so that a TPU or GPU computes almost no padding.")
    dupe_factor: int | None = flag(
        None,
        "Copies of the corpus, each masked differently. By default 10, 5 in a recipe, or 1 with --dynamic_masking.",
        least=1,
    )
    random_seed: int = flag(12345, "Decides the pairs, the masks and the order.", least=0)
    num_workers: int | None = flag(None, "The most processes to use. By default, one a core.", least=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(RecipeFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if (self.max_predictions_per_seq or 0) > self.length:
            raise FlagError(
                f"--max_predictions_per_seq={self.max_predictions_per_seq} is more than --max_seq_length={self.length}."
            )

    @property
    def length(self) -> int:
        return self.max_seq_length or self.phase_length or recipes.PHASE_LENGTHS[1]

    @property
    def makes_pairs(self) -> bool:
        if self.do_next_sentence is None:
            return recipes.RECIPES[self.recipe].next_sentence if self.recipe else True
        return self.do_next_sentence


def run(flags: Flags) -> None:
    from wwm_tf.data import creation, outputs, workers

    startup.import_tensorflow_for_urls(flags.input_file, flags.output_file, flags.eval_output_file, flags.vocab_file)
    planned = outputs.Outputs.plan(flags.output_file, flags.eval_output_file, flags.num_shards)
    inputs = find_files(flags.input_file, excluded=planned.all_paths())
    corpus = Corpus(inputs, flags.input_encoding, flags.input_layout, flags.text_field)
    settings = _settings(flags)
    summary = creation.create_records(corpus, planned, settings, flags.num_workers or workers.available_cores())
    _print_summary(corpus, settings, summary, planned.training, planned.held_out)


def _settings(flags: Flags) -> "CreationSettings":
    from wwm_tf import files
    from wwm_tf.checkpoints import description, locations
    from wwm_tf.data import blocks, creation, instances, masking, packing
    from wwm_tf.text import segmenters
    from wwm_tf.text.vocabulary import Vocabulary

    vocab_file = locations.find_vocabulary(flags.vocab_file)
    vocabulary = Vocabulary.read(vocab_file)
    do_lower_case = flags.do_lower_case
    if do_lower_case is None:
        do_lower_case = description.Settings.read(os.path.dirname(vocab_file)).lower_cases(vocabulary)
    segmenter = flags.segmenter if flags.do_whole_word_mask else None
    ltp_model_file = segmenters.find_ltp_model(flags.ltp_model) if segmenter == "ltp" else None
    predictions = flags.max_predictions_per_seq or math.ceil(flags.length * flags.masked_lm_prob - 1e-9)
    return creation.CreationSettings(
        text=blocks.TextSettings(vocabulary, do_lower_case, segmenter, ltp_model_file),
        instances=instances.InstanceSettings(flags.length, flags.makes_pairs, flags.short_seq_prob),
        masking=masking.Masking.of(vocabulary, flags.masked_lm_prob, predictions),
        is_masked=not flags.dynamic_masking,
        packing=packing.Packing.of(flags.length, flags.masked_lm_prob) if flags.pack else None,
        dupe_factor=flags.dupe_factor or (1 if flags.dynamic_masking else recipes.DUPE_FACTOR if flags.recipe else 10),
        eval_fraction=flags.eval_fraction,
        seed=flags.random_seed,
        vocab_file=files.canonical(flags.vocab_file if files.exists(flags.vocab_file) else vocab_file),
    )


def _print_summary(
    corpus: Corpus, settings: "CreationSettings", summary: "Summary", training: list[str], held_out: list[str]
) -> None:
    from wwm_tf.data.examples import describe

    for layout, count in corpus.layouts_read.items():
        print(f"Read {count:,} file{'s' * (count > 1)} as {layout} ({LAYOUTS[layout]}).")
    if corpus.empty_paths:
        print(f"Found no text in {some_of(corpus.empty_paths)}.")
    counts, text = summary.corpus, settings.text
    words = f" in {counts['words']:,} words ({text.segmenter})" if text.segmenter else ""
    print(
        f"{counts['documents']:,} document{'s' * (counts['documents'] > 1)}, {counts['tokens']:,} "
        f"{'lower-cased ' * text.do_lower_case}tokens{words}, {counts['unknown'] / counts['tokens']:.2%} [UNK]"
        + (f", {counts['held_out'] / counts['tokens']:.1%} held out." if held_out else ".")
    )
    for paths, statistics in zip((training, held_out), summary.records.values(), strict=False):
        print(f"{some_of(paths, 1)}: {describe(statistics, settings.is_masked, settings.instances.next_sentence)}.")

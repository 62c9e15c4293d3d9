"""Creates records as the options, the recipe and the vocabulary's model say, and reports what was made."""

import logging
import math

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import open_vocabulary
from wwm_tf.errors import counted, some_of
from wwm_tf.io import files
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.create import creation
from wwm_tf.pretraining.create.blocks import TextSettings
from wwm_tf.pretraining.create.creation import CreationSettings, Summary
from wwm_tf.pretraining.create.examples import describe
from wwm_tf.pretraining.create.instances import InstanceSettings
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.create.outputs import Outputs
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.create.record_maker import Split
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records.variant_hooks import record_hook_types
from wwm_tf.readers.corpus import LAYOUTS, Corpus
from wwm_tf.text import segmenters

_EVAL_FRACTION = 0.01
_log = logging.getLogger(__name__)


def create(options: CreationOptions) -> dict[str, int]:
    """Returns the numbers of documents, tokens, records and held-out records."""
    outputs = Outputs.plan(options.output_file, options.eval_output_file, options.num_shards)
    corpus, settings = options.corpus(options.input_file, excluded=outputs.all_paths()), _settings(options)
    summary = creation.create_records(corpus, outputs, settings, options)
    _report(corpus, settings, summary, outputs)
    records, held_out = (summary.records.get(split, {"records": 0})["records"] for split in Split)
    return {
        "documents": summary.corpus["documents"],
        "tokens": summary.corpus["tokens"],
        "records": records,
        "eval_records": held_out,
    }


def _settings(options: CreationOptions) -> CreationSettings:
    vocab_file = locations.find_vocabulary(options.vocab_file)
    vocabulary, stored, config = open_vocabulary(vocab_file)
    variants = tuple(kind.for_creation(options, vocabulary, config) for kind in record_hook_types())
    segmenter, is_dynamic = options.segmenter if options.finds_words else None, options.or_default("dynamic_masking")
    whole_word_prob = options.or_default("whole_word_prob") if options.do_whole_word_mask else 0.0
    chances = map(options.or_default, ("short_seq_prob", "single_sentence_prob"))
    return CreationSettings(
        text=TextSettings(
            vocabulary,
            stored.lower_cases(vocabulary) if options.do_lower_case is None else options.do_lower_case,
            segmenter,
            segmenters.find_ltp_model(options.ltp_model) if segmenter == "ltp" else None,
            tuple(variant.annotator for variant in variants),
        ),
        instances=InstanceSettings(options.length, options.makes_pairs, *chances),
        masking=Masking.of(
            vocabulary,
            options.masked_lm_prob,
            options.max_predictions_per_seq or math.ceil(options.length * options.masked_lm_prob - 1e-9),
            whole_word_prob if segmenter else 1.0,  # With no segmenter, each token is a word already.
            (variant.masking_step(vocabulary) for variant in variants),
        ),
        is_masked=not is_dynamic,
        packing=Packing.of(options.length, options.masked_lm_prob) if options.pack else None,
        dupe_factor=options.dupe_factor or (1 if is_dynamic else recipes.DUPE_FACTOR if options.recipe else 10),
        eval_fraction=options.eval_fraction or _EVAL_FRACTION,
        seed=options.random_seed,
        vocab_file=files.canonical(options.vocab_file if files.exists(options.vocab_file) else vocab_file),
        variants=variants,
    )


def _report(corpus: Corpus, settings: CreationSettings, summary: Summary, outputs: Outputs) -> None:
    for layout, count in corpus.layouts_read.items():
        _log.info(f"Read {counted(count, 'file')} as {layout} ({LAYOUTS[layout]}).")
    if corpus.empty_paths:
        _log.info(f"Found no text in {some_of(corpus.empty_paths)}.")
    counts, text = summary.corpus, settings.text
    tokens = counted(counts["tokens"], "lower-cased token" if text.do_lower_case else "token")
    words = f" in {counts['words']:,} words ({text.segmenter})" if text.segmenter else ""
    held_out = f", {counts['held_out'] / counts['tokens']:.1%} held out" if outputs.held_out else ""
    unknown = counts["unknown"] / counts["tokens"]
    _log.info(f"{counted(counts['documents'], 'document')}, {tokens}{words}, {unknown:.2%} [UNK]{held_out}.")
    for paths, statistics in zip((outputs.training, outputs.held_out), summary.records.values(), strict=False):
        _log.info(f"{some_of(paths, 1)}: {describe(statistics, settings.is_masked, settings.instances.next_sentence)}.")

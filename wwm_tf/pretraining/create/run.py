"""Turns a corpus into files of records, in three passes that each run on all cores.

1. Tokenize and segment the text once, into a token store on disk.
2. Plan every example as two ranges of that store, and shuffle the plans across the whole corpus.
3. Fetch, mask and serialise the examples in that order.
"""

import collections
import functools
import itertools
import logging
import math
import os
from collections.abc import Iterator

import numpy as np

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import open_vocabulary
from wwm_tf.errors import UserError, counted, some_of
from wwm_tf.io import files, progress
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.disk_shuffle import DiskShuffle
from wwm_tf.pretraining.create.examples import Statistics, describe
from wwm_tf.pretraining.create.held_out import HeldOut
from wwm_tf.pretraining.create.instances import INSTANCE, InstanceSettings
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.create.outputs import Outputs
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.create.record_maker import Chunk, RecordMaker, Split, mask
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.create.workers import Workers, available_cores
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records import metadata
from wwm_tf.pretraining.records.variant_hooks import record_hook_types
from wwm_tf.text import segmenters
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import CLS, SEP, UNK

_EVAL_FRACTION = 0.01
_COPIES_AT_ONCE = 10
_POSITIONS_AT_ONCE = 1 << 17  # This is small enough for masking to work in the processor's cache.
_CHUNKS_PACKED_TOGETHER = 16  # These hold thousands of examples, so most gaps find one that fits.
_BYTES_PER_WORKER = 500_000  # Less text than this is processed before a worker has even started.
_MAX_TOKENS_PER_WORD = 8  # This limits the average. Chinese has fewer than 2.

_log = logging.getLogger(__name__)


def create(options: CreationOptions) -> dict[str, int]:
    """Writes the records, and returns the numbers of documents, tokens, records and held-out records."""
    creation = _Creation(options)
    summaries = creation.run()
    creation.report(summaries)
    training, held_out = (summary["records"] for summary in summaries)
    sizes = {name: creation.counts[name] for name in ("documents", "tokens")}
    return sizes | {"records": training, "eval_records": held_out}


class _Creation:
    def __init__(self, options: CreationOptions) -> None:
        """Takes the settings from the options, the recipe and the vocabulary's model, before any text is read."""
        self.options = options
        self.counts: Statistics = collections.Counter()  # It counts documents, tokens, words, unknown and held_out.
        self.matches = collections.Counter[int]()  # It counts the words of --user_dict, by their index.
        self.outputs = Outputs.plan(options.output_file, options.eval_output_file, options.num_shards)
        self.corpus = options.corpus(options.input_file, excluded=self.outputs.all_paths())
        vocab_file = locations.find_vocabulary(options.vocab_file)
        self.vocab_file = files.canonical(options.vocab_file if files.exists(options.vocab_file) else vocab_file)
        vocabulary, stored, config = open_vocabulary(vocab_file)
        variants = tuple(kind.for_creation(options, vocabulary, config) for kind in record_hook_types())
        for variant in variants:
            variant.check_combined([other for other in variants if other is not variant])
        # The workers get only the variants that are in use, so that they need not import the others.
        self.variants = tuple(variant for variant in variants if variant != type(variant)())

        do_lower_case = stored.lower_cases(vocabulary) if options.do_lower_case is None else options.do_lower_case
        segmenter = options.segmenter if options.finds_words else None
        ltp_model_file = segmenters.find_ltp_model(options.ltp_model) if segmenter == "ltp" else None
        annotators = tuple(variant.annotator for variant in self.variants)
        self.text = blocks.TextSettings(
            vocabulary, do_lower_case, segmenter, ltp_model_file, annotators, options.user_words
        )
        self.corpus.tokenizer = Tokenizer(vocabulary, do_lower_case)

        is_masked = not options.or_default("dynamic_masking")
        self.dupe_factor = options.dupe_factor or ((recipes.DUPE_FACTOR if options.recipe else 10) if is_masked else 1)
        predictions = options.max_predictions_per_seq or math.ceil(options.length * options.masked_lm_prob - 1e-9)
        whole_word_prob = options.or_default("whole_word_prob") if options.do_whole_word_mask else 0.0
        if not segmenter:  # Each token is a word already.
            whole_word_prob = 1.0
        steps = (variant.masking_step(vocabulary) for variant in self.variants)
        share = options.masked_lm_prob
        self.masking = Masking(vocabulary, share, predictions, whole_word_prob, steps) if is_masked else None
        self.packing = Packing.of(options.length, share) if options.pack else None
        self.format = metadata.RecordFormat(
            max_seq_length=options.length,
            max_predictions_per_seq=self.packing.mask_slots if self.packing and is_masked else predictions,
            is_masked=is_masked,
            next_sentence=options.makes_pairs,
            masked_lm_prob=share,
            vocab_digest=vocabulary.digest,
            do_lower_case=do_lower_case,
            max_examples_per_seq=self.packing.max_examples if self.packing else 1,
            whole_word_prob=None if is_masked else whole_word_prob,
            variants=variants,
        )

    def run(self) -> list[Statistics]:
        """Returns the statistics of each split's records."""
        corpus_bytes, summaries = self.corpus.stored_bytes, []
        work = corpus_bytes * max(self.dupe_factor // _COPIES_AT_ONCE, 1)
        num_workers = min(self.options.num_workers or available_cores(), 1 + work // _BYTES_PER_WORKER)
        with (
            self.outputs.staged() as staged,
            Workers(num_workers, scratch := os.path.dirname(staged[self.outputs.training[0]])) as workers,
        ):
            self.corpus.clean(scratch, workers.map)
            store = TokenStore.write(os.path.join(scratch, "tokens"), self._tokenize(corpus_bytes, workers))
            self._check_text()
            maker = self._record_maker(store, workers)
            plans = self._plan(maker, workers, scratch)
            for split, paths in zip(Split, (self.outputs.training, self.outputs.held_out), strict=True):
                if (count := plans[split].count) < len(paths):
                    raise UserError(f"{paths[0]}: {count} records cannot fill {len(paths)} files. Ask for fewer files.")
                by_path = _write(maker, split, plans[split], [staged[path] for path in paths], workers) if paths else {}
                if infos := {path: self._info(path, maker, split, own) for path, own in by_path.items()}:
                    metadata.write(infos, paths[0])
                summaries.append(sum(by_path.values(), collections.Counter[str]()))
        return summaries

    def report(self, summaries: list[Statistics]) -> None:
        for line in self.corpus.summary():
            _log.info(line)
        counts, text = self.counts, self.text
        tokens = counted(counts["tokens"], "lower-cased token" if text.do_lower_case else "token")
        markers = " and markers" if any(variant.token_signs for variant in self.variants) else ""
        words = f" in {counts['words']:,} words ({text.segmenter})" if text.segmenter else ""
        held_out = f", {counts['held_out'] / counts['tokens']:.1%} held out" if self.outputs.held_out else ""
        unknown = f"{counts['unknown'] / counts['tokens']:.2%} {UNK}"
        _log.info(f"{counted(counts['documents'], 'document')}, {tokens}{markers}{words}, {unknown}{held_out}.")
        if text.user_dict:
            _report_matches(text.user_dict.words(), self.matches)
        for paths, summary in zip((self.outputs.training, self.outputs.held_out), summaries, strict=True):
            if paths:
                _log.info(f"{some_of(paths, 1)}: {describe(summary, self.format.is_masked, self.format.pair_names)}.")

    def _tokenize(self, corpus_bytes: int, workers: Workers) -> Iterator[dict[str, np.ndarray]]:
        def text_blocks() -> Iterator[blocks.TextBlock]:
            for block in blocks.text_blocks(self.corpus.read(lambda done: bar.update(done - bar.n))):
                self.counts["documents"] += len(block.document_starts)
                yield block

        with progress.bar("Reading", corpus_bytes, "B", unit_scale=True) as bar:
            for block in workers.map(functools.partial(blocks.code_tokens, self.text), text_blocks()):
                if self.text.user_dict:
                    self.matches.update(block.pop(blocks.USER_WORDS).tolist())
                self.counts["tokens"] += len(codes := block["codes"])
                self.counts["words"] += int(np.count_nonzero(blocks.levels_of(codes)))
                self.counts["unknown"] += int(np.count_nonzero(blocks.ids_of(codes) == self.text.vocabulary.ids[UNK]))
                yield block

    def _check_text(self) -> None:
        name, tokens, words = some_of(self.corpus.paths), self.counts["tokens"], self.counts["words"]
        if not tokens:
            raise UserError(f"{name}: holds no text.")
        if self.text.segmenter == "whitespace" and tokens > _MAX_TOKENS_PER_WORD * words:
            raise UserError(
                f"{name}: has a space only every {tokens // words} tokens. "
                "--segmenter=whitespace is for text already cut into words; use --segmenter=jieba."
            )

    def _record_maker(self, store: TokenStore, workers: Workers) -> RecordMaker:
        options, vocabulary, variants = self.options, self.text.vocabulary, self.variants
        seed, share = options.random_seed, options.eval_fraction or _EVAL_FRACTION
        held_out = HeldOut.choose(store, share, seed, workers) if self.outputs.held_out else None
        transforms = tuple(filter(None, (variant.transform(options, store, vocabulary) for variant in variants)))
        short, single = map(options.or_default, ("short_seq_prob", "single_sentence_prob"))
        settings = InstanceSettings(options.length, options.makes_pairs, short, single, self.format.swaps_segments)
        masker = None
        if usual := self.masking:
            maskers = (variant.masker(options, store, vocabulary, usual) for variant in variants)
            masker = next(filter(None, maskers), functools.partial(mask, usual))
        ids = vocabulary.ids[CLS], vocabulary.ids[SEP]
        return RecordMaker(store, settings, held_out, variants, transforms, masker, self.packing, *ids, seed)

    def _plan(self, maker: RecordMaker, workers: Workers, scratch: str) -> dict[Split, DiskShuffle]:
        plans = {split: DiskShuffle(os.path.join(scratch, f"plans-{split}"), INSTANCE) for split in Split}
        copies, trained_tokens = list(itertools.batched(range(self.dupe_factor), _COPIES_AT_ONCE)), 0
        with progress.bar("Pairing", maker.store.blocks * len(copies), "block") as bar:
            for by_split, tokens in workers.map(maker.plan, itertools.product(range(maker.store.blocks), copies)):
                for split, instances in by_split.items():
                    plans[split].add(instances)
                trained_tokens += tokens
                bar.update()
        self.counts["held_out"] = self.counts["tokens"] - trained_tokens // self.dupe_factor
        return plans

    def _info(self, path: str, maker: RecordMaker, split: Split, statistics: Statistics) -> metadata.RecordInfo:
        return metadata.RecordInfo(
            format=self.format,
            records=statistics["records"],
            bytes=files.size(path),
            largest_id=self.text.vocabulary.largest_id,
            is_held_out=split == Split.HELD_OUT,
            corpus_digest=maker.store.digest,
            held_out_digest=maker.held_out.digest if maker.held_out else None,
            segmenter=self.text.segmenter,
            vocab_file=self.vocab_file,
            examples=statistics["examples"] if self.packing else None,
            fingerprint=metadata.fingerprint(path),
        )


def _report_matches(words: list[str], matches: collections.Counter[int]) -> None:
    if not matches:
        _log.warning(f"--user_dict matched 0 times: the corpus has none of its words, such as {words[0]!r:.40}.")
        return
    commonest = ", ".join(f"{words[index]} ({count:,})" for index, count in matches.most_common(3))
    share = f"{len(matches):,} of its {counted(len(words), 'word')}"
    _log.info(f"--user_dict matched {counted(matches.total(), 'time')}, with {share}. The commonest: {commonest}.")


def _write(
    maker: RecordMaker, split: Split, plan: DiskShuffle, paths: list[str], workers: Workers
) -> dict[str, Statistics]:
    """Fills the files one after another, equally. The examples are shuffled, so they need not be dealt in turn."""
    rows_at_once = _POSITIONS_AT_ONCE // maker.settings.max_seq_length
    shard_ends = np.cumsum([len(range(shard, plan.count, len(paths))) for shard in range(len(paths))])

    def chunks() -> Iterator[Chunk]:
        done = 0
        for pile in plan.shuffled(maker.shuffling(split)):
            while len(pile):
                shard = np.searchsorted(shard_ends, done, side="right")
                rows, pile = np.split(pile, [min(rows_at_once, shard_ends[shard] - done)])
                yield Chunk(paths[shard], split, done, rows)
                done += len(rows)

    files_chunks = (of_one_file for _, of_one_file in itertools.groupby(chunks(), lambda chunk: chunk.path))
    group_size = _CHUNKS_PACKED_TOGETHER if maker.packing else 1
    groups = (group for of_one_file in files_chunks for group in itertools.batched(of_one_file, group_size))
    by_path: dict[str, Statistics] = collections.defaultdict(collections.Counter)
    with progress.bar("Writing", plan.count, " examples", unit_scale=True) as bar:
        for path, content, statistics in workers.map(maker.serialize, groups):
            with open(path, "ab") as stream:
                stream.write(content)
            by_path[path].update(statistics)
            bar.update(statistics["examples"])
    return by_path

"""From a corpus to files of records, in three passes that each run on all cores.

1. Tokenize and segment the text once, into a store on disk.
2. Plan every example as two ranges of that store, and shuffle the plans across the whole corpus.
3. Fetch, mask and serialise them in that order.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator

import numpy as np

from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files, progress
from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.disk_shuffle import DiskShuffle
from wwm_tf.pretraining.create.examples import Statistics
from wwm_tf.pretraining.create.held_out import HeldOut
from wwm_tf.pretraining.create.instances import INSTANCE, InstanceSettings
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.create.outputs import Outputs
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.create.record_maker import RecordMaker, Split, Stretch
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.create.workers import Workers, available_cores
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records import metadata
from wwm_tf.pretraining.records.variant_hooks import RecordHooks
from wwm_tf.readers.corpus import Corpus
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import CLS, SEP, UNK

_COPIES_AT_ONCE = 10
_POSITIONS_AT_ONCE = 1 << 17  # Small enough for masking to work in the processor's cache.
_STRETCHES_PACKED_TOGETHER = 16  # Thousands of examples, among which most gaps find one that fits.
_BYTES_PER_WORKER = 500_000  # Less text than this is done before a worker has started.
_MAX_TOKENS_A_WORD = 8  # On average. Chinese has under 2.


@dataclasses.dataclass(frozen=True)
class CreationSettings:
    text: blocks.TextSettings
    instances: InstanceSettings
    masking: Masking
    is_masked: bool
    packing: Packing | None
    dupe_factor: int
    eval_fraction: float
    seed: int
    vocab_file: str
    variants: tuple[RecordHooks, ...]


@dataclasses.dataclass(frozen=True)
class Summary:
    corpus: Statistics  # documents, tokens, words, unknown, held_out
    records: dict[Split, Statistics]


def create_records(corpus: Corpus, outputs: Outputs, settings: CreationSettings, options: CreationOptions) -> Summary:
    summary = Summary(collections.Counter(), {})
    corpus.tokenizer = Tokenizer(settings.text.vocabulary, settings.text.do_lower_case)
    corpus_bytes = sum(map(files.size, corpus.paths))
    work = corpus_bytes * max(settings.dupe_factor // _COPIES_AT_ONCE, 1)
    with outputs.staged() as staged, contextlib.ExitStack() as cleanup:
        scratch = os.path.dirname(staged[outputs.training[0]])
        workers = cleanup.enter_context(
            Workers(min(options.num_workers or available_cores(), 1 + work // _BYTES_PER_WORKER), scratch)
        )
        coded_blocks = _tokenize(corpus, corpus_bytes, settings.text, workers, summary.corpus)
        store = TokenStore.write(os.path.join(scratch, "tokens"), coded_blocks)
        _check_text(corpus, summary.corpus, settings.text)

        held_out = HeldOut.choose(store, settings.eval_fraction, settings.seed, workers) if outputs.held_out else None
        ids, masking = settings.text.vocabulary.ids, settings.masking if settings.is_masked else None
        transforms = tuple(
            filter(None, (item.transform(options, store, settings.text.vocabulary) for item in settings.variants))
        )
        maker = RecordMaker(
            store,
            settings.instances,
            held_out,
            settings.variants,
            transforms,
            masking,
            settings.packing,
            ids[CLS],
            ids[SEP],
            settings.seed,
        )
        plans = {split: DiskShuffle(os.path.join(scratch, f"plans-{split}"), INSTANCE) for split in Split}
        summary.corpus["held_out"] = store.tokens - _plan(maker, settings.dupe_factor, workers, plans)

        record_format = _format(settings)
        for split, paths in ((Split.TRAINING, outputs.training), (Split.HELD_OUT, outputs.held_out)):
            if (count := plans[split].count) < len(paths):
                raise UserError(f"{paths[0]}: {count} records cannot fill {len(paths)} files. Ask for fewer.")
            if paths:
                by_path = _write(maker, split, plans[split], [staged[path] for path in paths], workers)
                for path, statistics in by_path.items():
                    metadata.write(path, _info(record_format, settings, maker, split, statistics, files.size(path)))
                summary.records[split] = sum(by_path.values(), collections.Counter())
    return summary


def _tokenize(
    corpus: Corpus, size: int, settings: blocks.TextSettings, workers: Workers, counts: Statistics
) -> Iterator[dict[str, np.ndarray]]:
    with progress.bar("Reading", size, "B", unit_scale=True) as bar:

        def text_blocks() -> Iterator[blocks.TextBlock]:
            for block in blocks.text_blocks(corpus.read(lambda done: bar.update(done - bar.n))):
                counts["documents"] += len(block.document_starts)
                yield block

        for block in workers.map(functools.partial(blocks.code_tokens, settings), text_blocks()):
            counts["tokens"] += len(codes := block["codes"])
            counts["words"] += int(np.count_nonzero(blocks.levels_of(codes)))
            counts["unknown"] += int(np.count_nonzero(blocks.ids_of(codes) == settings.vocabulary.ids[UNK]))
            yield block


def _check_text(corpus: Corpus, counts: Statistics, settings: blocks.TextSettings) -> None:
    if not counts["tokens"]:
        raise UserError(f"{some_of(corpus.paths)}: holds no text.")
    if settings.segmenter == "whitespace" and counts["tokens"] > _MAX_TOKENS_A_WORD * counts["words"]:
        raise UserError(
            f"{some_of(corpus.paths)}: has a space only every {counts['tokens'] // counts['words']} tokens. "
            "--segmenter=whitespace is for text already cut into words; use --segmenter=jieba."
        )


def _plan(maker: RecordMaker, dupe_factor: int, workers: Workers, plans: dict[Split, DiskShuffle]) -> int:
    """Fills `plans`, and returns how many of the corpus's tokens are trained on."""
    groups = [range(dupe_factor)[start:][:_COPIES_AT_ONCE] for start in range(0, dupe_factor, _COPIES_AT_ONCE)]
    trained_tokens = 0
    with progress.bar("Pairing", maker.store.blocks * len(groups), "block") as bar:
        for plan in workers.map(maker.plan, itertools.product(range(maker.store.blocks), groups)):
            for split, instances in plan.instances.items():
                plans[split].add(instances)
            trained_tokens += plan.trained_tokens
            bar.update()
    return trained_tokens // dupe_factor


def _write(
    maker: RecordMaker, split: Split, plan: DiskShuffle, paths: list[str], workers: Workers
) -> dict[str, Statistics]:
    """The examples are shuffled, so giving each file an equal stretch is as good as dealing them in turn."""
    rows_at_once = _POSITIONS_AT_ONCE // maker.settings.max_seq_length
    shard_ends = np.cumsum([len(range(shard, plan.count, len(paths))) for shard in range(len(paths))])

    def stretches() -> Iterator[Stretch]:
        done = 0
        for pile in plan.shuffled(maker.shuffling(split)):
            while len(pile):
                shard = np.searchsorted(shard_ends, done, side="right")
                rows, pile = np.split(pile, [min(rows_at_once, shard_ends[shard] - done)])
                yield Stretch(paths[shard], split, done, rows)
                done += len(rows)

    def groups() -> Iterator[tuple[Stretch, ...]]:
        for _, of_one_file in itertools.groupby(stretches(), lambda stretch: stretch.path):
            yield from itertools.batched(of_one_file, _STRETCHES_PACKED_TOGETHER if maker.packing else 1)

    by_path: dict[str, Statistics] = collections.defaultdict(collections.Counter)
    with progress.bar("Writing", plan.count, " examples", unit_scale=True) as bar:
        for path, content, statistics in workers.map(maker.serialize, groups()):
            with open(path, "ab") as stream:
                stream.write(content)
            by_path[path].update(statistics)
            bar.update(statistics["examples"])
    return by_path


def _format(settings: CreationSettings) -> metadata.RecordFormat:
    text, packing = settings.text, settings.packing
    return metadata.RecordFormat(
        max_seq_length=settings.instances.max_seq_length,
        max_predictions_per_seq=packing.mask_slots
        if packing and settings.is_masked
        else settings.masking.max_predictions,
        is_masked=settings.is_masked,
        next_sentence=settings.instances.next_sentence,
        masked_lm_prob=settings.masking.masked_lm_prob,
        vocab_digest=text.vocabulary.digest,
        do_lower_case=text.do_lower_case,
        max_examples_per_seq=packing.max_examples if packing else 1,
        whole_word_prob=None if settings.is_masked else settings.masking.whole_word_prob,
        variants=settings.variants,
    )


def _info(
    record_format: metadata.RecordFormat,
    settings: CreationSettings,
    maker: RecordMaker,
    split: Split,
    statistics: Statistics,
    size: int,
) -> metadata.RecordInfo:
    text, packing = settings.text, settings.packing
    return metadata.RecordInfo(
        record_format,
        statistics["records"],
        size,
        largest_id=text.vocabulary.largest_id,
        is_held_out=split == Split.HELD_OUT,
        corpus_digest=maker.store.digest,
        held_out_digest=maker.held_out.digest if maker.held_out else None,
        segmenter=text.segmenter,
        vocab_file=settings.vocab_file,
        examples=statistics["examples"] if packing else None,
    )

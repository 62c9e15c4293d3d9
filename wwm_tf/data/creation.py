"""From a corpus to files of records, in three passes that each run on all cores.

1. Tokenize and segment the text once, into a store on disk.
2. Plan every example as two ranges of that store, and shuffle the plans across the whole corpus.
3. Fetch, mask and serialise them in that order.

Every piece of work has a seed of its own, so the number of workers does not change the result.
"""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator

import numpy as np

from wwm_tf import files, progress
from wwm_tf.data import blocks, examples, side_file, tfrecord
from wwm_tf.data.corpus import Corpus
from wwm_tf.data.disk_shuffle import DiskShuffle
from wwm_tf.data.held_out import HeldOut
from wwm_tf.data.instances import INSTANCE, InstanceSettings, Outline, make_instances
from wwm_tf.data.masking import NOISE_RANGE, Masking, NumpyOperations
from wwm_tf.data.outputs import Outputs
from wwm_tf.data.token_store import TokenStore
from wwm_tf.data.workers import Workers
from wwm_tf.errors import UserError, some_of
from wwm_tf.text.vocabulary import CLS, SEP, UNK

_PARTNER_BLOCKS = 3  # Besides its own, a block draws random segments from this many others, chosen at random.
_COPIES_AT_ONCE = 10
_POSITIONS_AT_ONCE = 1 << 17  # Small enough for masking to work in the processor's cache.
_BYTES_PER_WORKER = 500_000  # Less text than this is done before a worker has started.
_MAX_TOKENS_A_WORD = 8  # On average. Chinese has under 2.
_PLANNING, _SHUFFLING, _MASKING = range(3)


@dataclasses.dataclass(frozen=True)
class CreationSettings:
    text: blocks.TextSettings
    instances: InstanceSettings
    masking: Masking
    is_masked: bool
    dupe_factor: int
    eval_fraction: float
    seed: int
    vocab_file: str


@dataclasses.dataclass(frozen=True)
class Summary:
    corpus: examples.Statistics  # documents, tokens, words, unknown, held_out
    training: examples.Statistics
    held_out: examples.Statistics


def create_records(corpus: Corpus, outputs: Outputs, settings: CreationSettings, max_workers: int) -> Summary:
    summary = Summary(collections.Counter(), collections.Counter(), collections.Counter())
    corpus_bytes = sum(map(files.size, corpus.paths))
    work = corpus_bytes * max(settings.dupe_factor // _COPIES_AT_ONCE, 1)
    with (
        files.staging_folder(outputs.training[0]) as staging,
        Workers(min(max_workers, 1 + work // _BYTES_PER_WORKER)) as workers,
    ):
        marked_blocks = _tokenize(corpus, corpus_bytes, settings.text, workers, summary.corpus)
        store = TokenStore.write(os.path.join(staging, "tokens"), marked_blocks)
        _check_text(corpus, summary.corpus, settings.text)
        length, held_out = settings.instances.max_seq_length, None
        if outputs.held_out:
            held_out = HeldOut.choose(store, settings.eval_fraction, length, settings.seed)

        ids = settings.text.vocabulary.ids
        masking = settings.masking if settings.is_masked else None
        job = _Job(store, settings.instances, held_out, masking, ids[CLS], ids[SEP], settings.seed)
        plans = [DiskShuffle(os.path.join(staging, f"plans-{split}"), INSTANCE) for split in range(2)]
        summary.corpus["held_out"] = _plan(job, settings.dupe_factor, workers, plans)

        staged: dict[str, str] = {}
        for split, paths in enumerate([outputs.training, outputs.held_out]):
            if plans[split].count < len(paths):
                raise UserError(
                    f"{paths[0]}: {plans[split].count} records cannot fill {len(paths)} files. Ask for fewer."
                )
            staged_paths = [os.path.join(staging, f"records-{split}-{index}") for index in range(len(paths))]
            total = summary.held_out if split else summary.training
            for path, statistics in _write(job, split, plans[split], staged_paths, workers).items():
                side_file.write(path, _info(settings, statistics["records"], files.size(path), bool(split)))
                total.update(statistics)
            staged |= dict(zip(paths, staged_paths, strict=True))
        outputs.publish(staged)
    return summary


@dataclasses.dataclass(frozen=True)
class _Job:
    """What a worker needs for the second and third pass. Split 0 is for training, and split 1 is held out."""

    store: TokenStore
    settings: InstanceSettings
    held_out: HeldOut | None
    masking: Masking | None
    cls_id: int
    sep_id: int
    seed: int

    def random(self, *coordinates: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *coordinates])

    def plan(self, task: tuple[int, range]) -> tuple[list[np.ndarray], int]:
        """Some copies of one block's instances for each split, and how many of its tokens are held out."""
        index, copies = task
        random = self.random(_PLANNING, index, copies.start)
        others = random.choice(self.store.blocks, min(_PARTNER_BLOCKS, self.store.blocks), replace=False)
        neighbours = sorted({index, *others.tolist()}) if self.settings.next_sentence else [index]
        outlines = {block: self._outlines(block) for block in neighbours}
        instances = []
        for split, text in enumerate(outlines[index]):
            partners = Outline.join([pair[split] for pair in outlines.values()])
            instances.append(make_instances(text, partners, self.settings, len(copies), random))
        held_out_tokens = sum(int(np.diff(text.runs).sum()) for text in outlines[index][1:])
        return instances, held_out_tokens if copies.start == 0 else 0

    def _outlines(self, index: int) -> list[Outline]:
        block, offset = self.store.block(index), self.store.block_starts[index]
        if not self.held_out:
            return [Outline.of(block, np.ones(len(block), bool), offset)]
        is_held_out = self.held_out.covers(block)
        return [Outline.of(block, is_included, offset) for is_included in (~is_held_out, is_held_out)]

    def serialize(self, split: int, task: tuple[int, int, np.ndarray]) -> tuple[int, bytes, examples.Statistics]:
        shard, first_record, instances = task
        length = self.settings.max_seq_length
        features = examples.build_features(self.store, instances, length, self.cls_id, self.sep_id)
        if self.masking:
            shape = (len(instances), self.masking.noise_width(length))
            noise = self.random(_MASKING, split, first_record).integers(NOISE_RANGE, size=shape, dtype=np.int32)
            features = self.masking.apply(features, noise, NumpyOperations())
            features["masked_lm_weights"] = features["masked_lm_weights"].astype(np.float32)
        return shard, tfrecord.serialize(features), examples.count(features)


def _tokenize(
    corpus: Corpus, size: int, settings: blocks.TextSettings, workers: Workers, counts: examples.Statistics
) -> Iterator[np.ndarray]:
    with progress.bar("Reading", size, "B", unit_scale=True) as bar:

        def text_blocks() -> Iterator[blocks.TextBlock]:
            for block in blocks.text_blocks(corpus.read(lambda done: bar.update(done - bar.n))):
                counts["documents"] += len(block.document_starts)
                yield block

        for marked in workers.map(functools.partial(blocks.mark_tokens, settings), text_blocks()):
            counts["tokens"] += len(marked)
            counts["words"] += int(np.count_nonzero(blocks.levels_of(marked)))
            counts["unknown"] += int(np.count_nonzero(blocks.ids_of(marked) == settings.vocabulary.ids[UNK]))
            yield marked


def _check_text(corpus: Corpus, counts: examples.Statistics, settings: blocks.TextSettings) -> None:
    if not counts["tokens"]:
        raise UserError(f"{some_of(corpus.paths)}: holds no text.")
    if settings.segmenter == "whitespace" and counts["tokens"] > _MAX_TOKENS_A_WORD * counts["words"]:
        raise UserError(
            f"{some_of(corpus.paths)}: has a space only every {counts['tokens'] // counts['words']} tokens. "
            "--segmenter=whitespace is for text already cut into words; use --segmenter=jieba."
        )


def _plan(job: _Job, dupe_factor: int, workers: Workers, plans: list[DiskShuffle]) -> int:
    """Fills `plans`, and returns the number of held-out tokens."""
    groups = [range(dupe_factor)[start:][:_COPIES_AT_ONCE] for start in range(0, dupe_factor, _COPIES_AT_ONCE)]
    held_out_tokens = 0
    with progress.bar("Pairing", job.store.blocks * len(groups), "block") as bar:
        for instances, tokens in workers.map(job.plan, itertools.product(range(job.store.blocks), groups)):
            for plan, rows in zip(plans, instances, strict=False):
                plan.add(rows)
            held_out_tokens += tokens
            bar.update()
    return held_out_tokens


def _write(
    job: _Job, split: int, plan: DiskShuffle, paths: list[str], workers: Workers
) -> dict[str, examples.Statistics]:
    """The records are shuffled, so giving each file an equal stretch is as good as dealing them in turn."""
    rows_at_once = _POSITIONS_AT_ONCE // job.settings.max_seq_length
    shard_ends = np.cumsum([len(range(shard, plan.count, len(paths))) for shard in range(len(paths))])

    def tasks() -> Iterator[tuple[int, int, np.ndarray]]:
        done = 0
        for pile in plan.shuffled(job.random(_SHUFFLING, split)):
            while len(pile):
                shard = int(np.searchsorted(shard_ends, done, side="right"))
                rows, pile = np.split(pile, [min(rows_at_once, shard_ends[shard] - done)])
                yield shard, done, rows
                done += len(rows)

    totals: dict[str, examples.Statistics] = collections.defaultdict(collections.Counter)
    with progress.bar("Writing", plan.count, " records", unit_scale=True) as bar:
        for shard, content, statistics in workers.map(functools.partial(job.serialize, split), tasks()):
            with open(paths[shard], "ab") as stream:
                stream.write(content)
            totals[paths[shard]].update(statistics)
            bar.update(statistics["records"])
    return totals


def _info(settings: CreationSettings, records: int, size: int, is_held_out: bool) -> side_file.RecordInfo:
    text = settings.text
    record_format = side_file.RecordFormat(
        max_seq_length=settings.instances.max_seq_length,
        max_predictions_per_seq=settings.masking.max_predictions,
        is_masked=settings.is_masked,
        next_sentence=settings.instances.next_sentence,
        masked_lm_prob=settings.masking.masked_lm_prob,
        vocab_digest=text.vocabulary.digest,
        do_lower_case=text.do_lower_case,
    )
    largest_id = max(index for token, index in text.vocabulary.ids.items() if token)
    return side_file.RecordInfo(
        record_format, records, size, largest_id, is_held_out, text.segmenter, settings.vocab_file
    )

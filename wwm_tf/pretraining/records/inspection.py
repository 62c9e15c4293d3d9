"""Shows records as text."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from wwm_tf.pretraining.create import examples, packing
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records import batches
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.pretraining.records.variant_hooks import RecordHooks
from wwm_tf.text.vocabulary import MASK, UNK, Vocabulary

_SAMPLED_RECORDS = 20_000
_BATCH_SIZE = 500


def report(records: RecordSet, vocabulary: Vocabulary, masking: Masking | None, shown: int) -> Iterator[str]:
    """Yields the lines that show the first examples, and then statistics. Unmasked records are masked once."""
    sampled = min(len(records), max(_SAMPLED_RECORDS, shown))
    pair_names = records.format.pair_names
    statistics: examples.Statistics = collections.Counter()
    dataset = batches.evaluation_batches(records, masking, _BATCH_SIZE, sampled, tf.distribute.InputContext())
    for padded in dataset.as_numpy_iterator():
        batch = {name: feature[padded["input_mask"][:, 0] > 0] for name, feature in padded.items()}
        rows = ({name: feature[row] for name, feature in batch.items()} for row in range(len(batch["input_ids"])))
        numbered = enumerate(itertools.chain.from_iterable(map(packing.unpack, rows)), statistics["examples"] + 1)
        for number, example in itertools.islice(numbered, max(shown - statistics["examples"], 0)):
            kind = f", {pair_names[example['next_sentence_labels'][0]]}" if pair_names else ""
            yield f"Example {number}{kind}"
            yield from (f"  {line}" for line in _render(example, vocabulary, records.format.variants))
            yield ""
        statistics.update(examples.count(batch, records.format.variants))
        statistics.update(_count_outcomes(batch, vocabulary))

    length, slots = records.format.max_seq_length, records.format.max_predictions_per_seq
    when = "" if records.format.is_masked else ", drawn anew during training"
    yield f"{records.name}: {len(records):,} records of length {length}, at most {slots} masks each{when}."
    yield f"Read {examples.describe(statistics, True, pair_names)}."
    hidden, kept = (statistics[name] / max(statistics["masked"], 1) for name in ("hidden", "kept"))
    other = next(filter(None, (variant.replacement_name for variant in records.format.variants)), "a random token")
    yield (
        f"Of the masked tokens, {hidden:.1%} show {MASK}, {1 - hidden - kept:.1%} {other} and "
        f"{kept:.1%} themselves. {statistics['unknown'] / statistics['tokens']:.2%} of tokens are {UNK}."
    )


def _count_outcomes(batch: dict[str, np.ndarray], vocabulary: Vocabulary) -> dict[str, int]:
    is_used = batch["masked_lm_weights"] > 0
    shown = np.take_along_axis(batch["input_ids"], batch["masked_lm_positions"], axis=1)[is_used]
    labels, unknown = batch["masked_lm_ids"][is_used], vocabulary.ids[UNK]
    return {
        "hidden": int((shown == vocabulary.ids[MASK]).sum()),
        "kept": int((shown == labels).sum()),
        "unknown": int((batch["input_ids"] == unknown).sum() + (labels == unknown).sum() - (shown == unknown).sum()),
    }


def _render(example: dict[str, np.ndarray], vocabulary: Vocabulary, variants: Sequence[RecordHooks]) -> Iterator[str]:
    """Yields the original text, with the masked tokens in brackets, and then the input that the model sees."""
    seen, positions = example["input_ids"], example["masked_lm_positions"]
    original, is_masked = seen.copy(), np.zeros(len(seen), bool)
    original[positions], is_masked[positions] = example["masked_lm_ids"], True
    signs = {token: sign for variant in variants for token, sign in variant.token_signs.items()}

    def written(ids: Iterable[int]) -> str:
        return "".join(signs.get(token) or _spaced(token) for token in map(vocabulary.token, ids))

    groups = itertools.groupby(range(len(seen)), is_masked.__getitem__)
    texts = ((masked, written(original[list(group)])) for masked, group in groups)
    yield f"text:  {_tidy(''.join(f'⟦{text}⟧' if masked else text for masked, text in texts))}"
    yield f"input: {_tidy(written(seen))}"
    for variant in variants:
        yield from variant.describe(example | {"original_ids": original}, lambda ids: _tidy(written(ids)))


def _spaced(token: str) -> str:
    return token[2:] if token.startswith("##") and len(token) > 2 else f" {token}"


def _tidy(text: str) -> str:
    """Keeps a space only between two Latin words."""
    return re.sub(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])", "", text)

"""Turns instances into BERT's input features, and computes statistics of those."""

import collections
from collections.abc import Iterable, Mapping

import numpy as np

from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.records.variant_hooks import Features, RecordHooks

Statistics = collections.Counter[str]
MASK_FEATURES = ("masked_lm_positions", "masked_lm_ids", "masked_lm_weights")
_ADDED = "added "  # This is the prefix of the statistics that variants add.


def token_features(features: Mapping[str, np.ndarray]) -> list[str]:
    """Returns the names of the features that have a value for each token, apart from its position."""
    return [name for name in features if name not in (*MASK_FEATURES, "next_sentence_labels", "position_ids")]


def build_features(store: TokenStore, instances: np.ndarray, length: int, cls_id: int, sep_id: int) -> Features:
    """Returns unmasked rows of [CLS] A [SEP] B [SEP], or of [CLS] A [SEP] where B is empty."""
    sizes = instances["lengths"].astype(np.int32)
    first_sep = 1 + sizes[:, :1]  # [batch, 1]
    last_sep = first_sep + np.where(sizes[:, 1:] > 0, sizes[:, 1:] + 1, 0)
    columns, rows = np.arange(length, dtype=np.int32), np.arange(len(instances))[:, None]
    is_real = columns <= last_sep
    is_text = (columns > 0) & (columns < last_sep) & (columns != first_sep)

    stored = store.read(instances["starts"].ravel(), sizes.ravel())
    grids = {name: np.zeros((len(instances), length), np.int32) for name in stored}
    for name, grid in grids.items():
        grid[is_text] = stored[name]
    codes = grids.pop("codes")
    ids = blocks.ids_of(codes)
    ids[:, 0], ids[rows, first_sep], ids[rows, last_sep] = cls_id, sep_id, sep_id
    begins_word = (blocks.levels_of(codes) >= blocks.WORD) | (columns == 1) | (columns == first_sep + 1)
    return grids | {
        "input_ids": ids,
        "input_mask": is_real.view(np.uint8),
        "segment_ids": (is_real & (columns > first_sep)).view(np.uint8),
        "word_ids": np.cumsum(begins_word, axis=1, dtype=np.int32) * is_text,
        "next_sentence_labels": instances["is_random"][:, None].astype(np.uint8),
    }


def count(features: Features, variants: Iterable[RecordHooks] = ()) -> Statistics:
    is_real = features["input_mask"] > 0
    is_start = is_real & (features["position_ids"] == 0) if "position_ids" in features else is_real[:, 0]
    return collections.Counter(
        records=len(features["input_ids"]),
        examples=int(np.count_nonzero(is_start)),
        positions=features["input_ids"].size,
        tokens=int(np.count_nonzero(is_real)),
        masked=int(np.count_nonzero(features.get("masked_lm_weights", 0))),
        random_pairs=int(np.count_nonzero(features["next_sentence_labels"])),
        **{_ADDED + name: count for variant in variants for name, count in variant.count(features).items()},
    )


def describe(statistics: Statistics, is_masked: bool, pair_names: tuple[str, str] | None) -> str:
    records, examples, tokens = statistics["records"], statistics["examples"], statistics["tokens"]
    facts = [
        f"{records:,} records of {examples:,} examples" if examples > records else f"{records:,} records",
        f"{tokens / statistics['positions']:.0%} full",
        f"{statistics['masked'] / tokens:.1%} of tokens masked" if is_masked else "masked during training",
        f"{statistics['random_pairs'] / examples:.1%} {pair_names[1]}s" if pair_names else "no pairs",
    ]
    added = [name for name, count in statistics.items() if name.startswith(_ADDED) and count]
    return ", ".join(facts + [f"{statistics[name]:,} {name.removeprefix(_ADDED)}" for name in added])

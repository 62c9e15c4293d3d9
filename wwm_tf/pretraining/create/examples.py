"""Lays instances out as BERT's input features, and counts what they hold."""

import collections

import numpy as np

from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.token_store import TokenStore

Statistics = collections.Counter[str]
# The features that have a value for each token.
TOKEN_FEATURES = ("input_ids", "input_mask", "segment_ids", "word_ids", "marker_labels", "pinyin_ids", "phrase_mask")
_REPLACEMENTS = {"sound_alikes": "sound-alikes", "synonyms": "synonyms"}


def build_features(
    store: TokenStore, instances: np.ndarray, length: int, cls_id: int, sep_id: int
) -> dict[str, np.ndarray]:
    """Unmasked rows of [CLS] A [SEP] B [SEP], or of [CLS] A [SEP] where B is empty."""
    sizes = instances["lengths"].astype(np.int32)
    first_sep = 1 + sizes[:, :1]  # [batch, 1]
    last_sep = first_sep + np.where(sizes[:, 1:] > 0, sizes[:, 1:] + 1, 0)
    columns, rows = np.arange(length, dtype=np.int32), np.arange(len(instances))[:, None]
    is_real = columns <= last_sep
    is_text = (columns > 0) & (columns < last_sep) & (columns != first_sep)

    marked = np.zeros((len(instances), length), store.dtype)
    marked[is_text] = store.read(instances["starts"].ravel(), sizes.ravel())
    ids = blocks.ids_of(marked)
    ids[:, 0], ids[rows, first_sep], ids[rows, last_sep] = cls_id, sep_id, sep_id
    begins_word = (blocks.levels_of(marked) >= blocks.WORD) | (columns == 1) | (columns == first_sep + 1)
    features = {
        "input_ids": ids,
        "input_mask": is_real.view(np.uint8),
        "segment_ids": (is_real & (columns > first_sep)).view(np.uint8),
        "word_ids": np.cumsum(begins_word, axis=1, dtype=np.int32) * is_text,
        "next_sentence_labels": instances["is_random"][:, None].astype(np.uint8),
    }
    if store.dtype == np.int64:
        features["pinyin_ids"], features["phrase_mask"] = blocks.sounds_of(marked)
    return features


def count(features: dict[str, np.ndarray]) -> Statistics:
    is_real = features["input_mask"] > 0
    is_start = is_real & (features["position_ids"] == 0) if "position_ids" in features else is_real[:, 0]
    return collections.Counter(
        records=len(features["input_ids"]),
        examples=int(np.count_nonzero(is_start)),
        positions=features["input_ids"].size,
        tokens=int(np.count_nonzero(is_real)),
        masked=int(np.count_nonzero(features.get("masked_lm_weights", 0))),
        random_pairs=int(np.count_nonzero(features["next_sentence_labels"])),
        sound_alikes=int(np.count_nonzero(features.get("marker_labels", 0) == 2)),
        synonyms=int(np.count_nonzero(features.get("marker_labels", 0) == 3)),
    )


def describe(statistics: Statistics, is_masked: bool, next_sentence: bool) -> str:
    records, examples, tokens = statistics["records"], statistics["examples"], statistics["tokens"]
    return ", ".join(
        [
            f"{records:,} records" + f" of {examples:,} examples" * (examples > records),
            f"{tokens / statistics['positions']:.0%} full",
            f"{statistics['masked'] / tokens:.1%} of tokens masked" if is_masked else "masked during training",
            f"{statistics['random_pairs'] / examples:.1%} random pairs" if next_sentence else "no pairs",
            *(f"{statistics[kind]:,} {name} put in" for kind, name in _REPLACEMENTS.items() if statistics[kind]),
        ]
    )

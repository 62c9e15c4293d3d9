"""Reads and writes the metadata file: a small JSON file that describes a file of records."""

import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.io import files, formats
from wwm_tf.pretraining.records.variant_hooks import RecordHooks, record_hook_types

ENDING = ".info.json"
_FINGERPRINT_BYTES = 1 << 16
_MAX_REPEATED_BYTES = 1 << 16  # A format is larger if it holds a long list of words.


@dataclasses.dataclass(frozen=True)
class RecordFormat:
    """What files must have in common to be read together. None means unknown, as in Google's records."""

    max_seq_length: int
    max_predictions_per_seq: int
    is_masked: bool
    next_sentence: bool
    masked_lm_prob: float | None = None
    vocab_digest: str | None = None
    do_lower_case: bool | None = None
    max_examples_per_seq: int = 1  # It is larger in packed records.
    whole_word_prob: float | None = None  # It is for dynamic masking. None means 1.
    variants: tuple[RecordHooks, ...] = ()  # Each variant has one. In the file, their fields are further keys.

    @classmethod
    def of(cls, values: Any, origin: str) -> "RecordFormat":
        variants = tuple(formats.build(kind, values, origin) for kind in record_hook_types())
        return formats.build(cls, values | {"variants": variants}, origin)

    def flat(self) -> dict[str, Any]:
        """Returns the values that `of` takes."""
        own = {name: value for name, value in vars(self).items() if name != "variants"}
        return own | {name: value for variant in self.variants for name, value in vars(variant).items()}

    @property
    def swaps_segments(self) -> bool:
        return any(variant.swaps_segments for variant in self.variants)

    @property
    def pair_names(self) -> tuple[str, str] | None:
        """What the pairs with the labels 0 and 1 are called. It is None without pairs."""
        if not self.next_sentence:
            return None
        return ("pair in order", "swapped pair") if self.swaps_segments else ("true continuation", "random pair")

    @property
    def is_packed(self) -> bool:
        return self.max_examples_per_seq > 1


@dataclasses.dataclass(frozen=True)
class RecordInfo:
    format: RecordFormat
    records: int
    bytes: int
    largest_id: int  # No id in the file is greater.
    is_held_out: bool = False
    corpus_digest: str | None = None
    held_out_digest: str | None = None  # Training records and the records held out from them have the same one.
    segmenter: str | None = None
    vocab_file: str | None = None  # This is where the vocabulary was when the records were made.
    examples: int | None = None  # None means one per record.
    fingerprint: str | None = None  # It saves reading the records' first bytes. Files from before 0.4.0 lack it.

    @classmethod
    def of(cls, values: dict[str, Any], origin: str) -> "RecordInfo":
        return formats.build(cls, values | {"format": RecordFormat.of(values.get("format"), origin)}, origin)

    def to_dict(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        for variant in values["format"].pop("variants"):
            values["format"] |= variant
        return values


def path_for(records_path: str) -> str:
    """Returns train_tfrecord.info.json for train.tfrecord. Neither *.tfrecord* nor train.tfrecord* matches that."""
    folder, name = os.path.split(records_path)
    return os.path.join(folder, name.replace(".", "_") + ENDING)


def write(infos: Mapping[str, RecordInfo], first_name: str) -> None:
    """Describes the shards of some records, by their paths. `first_name` is the name that the first will be given.

    A large format is written only for the first shard, and the others refer to it.
    """
    (first_path, first), *others = infos.items()
    formats.write(path_for(first_path), values := first.to_dict())
    shared = values["format"]
    if len(json.dumps(shared)) > _MAX_REPEATED_BYTES:
        shared = {"same_as": os.path.basename(path_for(first_name)), "digest": _digest(shared)}
    for path, info in others:
        formats.write(path_for(path), vars(info) | {"format": shared})


def _digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@functools.lru_cache(1)
def _shared_format(path: str, digest: str) -> Any:
    if not files.exists(path) or _digest(values := formats.read(path).get("format")) != digest:
        raise UserError(f"{path}: is missing or was replaced, but the other shards need its word list. Restore it.")
    return values


def read(records_path: str) -> RecordInfo | None:
    if not files.exists(path := path_for(records_path)):
        return None
    match values := formats.read(path):
        case {"format": {"same_as": str(name), "digest": str(digest)}}:
            values["format"] = _shared_format(os.path.join(os.path.dirname(path), os.path.basename(name)), digest)
    info = RecordInfo.of(values, path)
    if (size := files.size(records_path)) != info.bytes:
        raise UserError(
            f"{records_path}: has {size:,} bytes, but {info.bytes:,} were written. It was cut short or "
            f"replaced: make it again, or, if another tool made it, delete {path}."
        )
    return info


def fingerprint(records_path: str) -> str:
    """Returns a hash of the file's size and first bytes, which stays the same when the file is moved."""
    with files.open_binary(records_path) as stream:
        head = stream.read(_FINGERPRINT_BYTES)
    if not head:
        raise UserError(f"{records_path}: is empty.")
    return hashlib.sha256(b"%d:%s" % (files.size(records_path), head)).hexdigest()[:16]


def shard_names(path: str, count: int) -> list[str]:
    return [path] if count == 1 else [f"{path}-{index:05d}-of-{count:05d}" for index in range(count)]


def existing_shards(path: str) -> list[str]:
    folder, name = os.path.split(path)
    shard = re.compile(re.escape(name) + r"-\d{5}-of-\d{5}")
    return [os.path.join(folder, entry) for entry in files.names_in(folder) if shard.fullmatch(entry)]

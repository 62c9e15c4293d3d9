"""Finds files of records and learns what they hold, before anything is trained on them."""

import contextlib
import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.pretraining.create import examples
from wwm_tf.pretraining.records import metadata
from wwm_tf.pretraining.records.metadata import RecordFormat, RecordInfo
from wwm_tf.pretraining.records.tfrecord import starts_like_records
from wwm_tf.pretraining.records.variant_hooks import record_hook_types

DEFAULT_MASKED_LM_PROB = 0.15
_BUFFER_BYTES = 4 << 20  # Each refill is one request to a bucket.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RecordFile:
    path: str
    fingerprint: str
    info: RecordInfo


@dataclasses.dataclass(frozen=True)
class RecordSet:
    files: list[RecordFile]
    format: RecordFormat

    @classmethod
    def open(
        cls, paths: list[str], counted: Mapping[str, RecordInfo] | None = None, is_for_training: bool = False
    ) -> "RecordSet":
        """Describes the files. One without a metadata file is read in full, unless `counted` has its fingerprint.

        Training leaves out the held-out records that a glob such as *.tfrecord also catches.
        """
        described = dict(zip(paths, files.for_each(_describe, paths), strict=True))
        if is_for_training:
            paths = _without(paths, {path for path, (_, info) in described.items() if info and info.is_held_out})
        found = []
        for path in paths:
            fingerprint, info = described[path]
            found.append(RecordFile(path, fingerprint, info or (counted or {}).get(fingerprint) or _scan(path)))
        return cls(found, _common_format(found))

    def __len__(self) -> int:
        return sum(file.info.records for file in self.files)

    @property
    def examples(self) -> int:
        return sum(file.info.examples or file.info.records for file in self.files)

    @property
    def name(self) -> str:
        return some_of((file.path for file in self.files), limit=1)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(file.fingerprint for file in self.files).encode()).hexdigest()[:16]

    @contextlib.contextmanager
    def naming_damaged_files(self) -> Iterator[None]:
        """Names the file that caused a reading error, which TensorFlow does not do."""
        try:
            yield
        except tf.errors.DataLossError:
            for file in self.files:
                _scan(file.path)
            raise


def find(patterns: str) -> list[str]:
    """Returns the files of records among comma-separated paths, folders and globs. A name also means its shards."""
    found: dict[str, str] = {}
    for pattern in files.split_list(patterns) or [patterns]:
        records = files.matching(pattern, ignored_ending=".json") or _all_shards(pattern)
        if not records:
            raise UserError(f"{pattern}: {'holds no records' if files.matching(pattern) else 'no such file'}.")
        found |= {files.canonical(path): path for path in records}
    return list(found.values())


def find_for_training(patterns: str, eval_paths: list[str]) -> list[str]:
    """Finds records as `find` does, but leaves out those that are named for evaluation too."""
    paths, evaluated = find(patterns), set(map(files.canonical, eval_paths))
    return _without(paths, {path for path in paths if files.canonical(path) in evaluated})


def read(path: str | tf.Tensor, buffer_bytes: int = _BUFFER_BYTES) -> tf.data.Dataset:
    """Returns a file's serialised records. By default, a TPU build would buffer 127 MiB of each gs:// file."""
    return tf.data.TFRecordDataset(path, buffer_size=buffer_bytes)


def feature_spec(record_format: RecordFormat) -> dict[str, tf.io.FixedLenFeature]:
    length, slots = record_format.max_seq_length, record_format.max_predictions_per_seq
    widths = dict.fromkeys(["input_ids", "input_mask", "segment_ids", *_added_features(record_format)], length)
    widths |= {"next_sentence_labels": record_format.max_examples_per_seq}
    if record_format.is_packed:
        widths |= {"position_ids": length}
    if record_format.is_masked:
        widths |= {"masked_lm_positions": slots, "masked_lm_ids": slots, "masked_lm_weights": slots}
    else:
        widths |= {"word_ids": length}
    return {
        name: tf.io.FixedLenFeature([width], tf.float32 if name == "masked_lm_weights" else tf.int64)
        for name, width in widths.items()
    }


def _added_features(record_format: RecordFormat) -> dict[str, int]:
    added = (variant.features(record_format.is_masked) for variant in record_format.variants)
    return {name: limit for features in added for name, limit in features.items()}


def _common_format(found: list[RecordFile]) -> RecordFormat:
    common, by_path = {}, {file.path: file.info.format.flat() for file in found}
    for name in by_path[found[0].path]:
        values = {flat[name]: path for path, flat in by_path.items() if flat[name] is not None}
        if len(values) > 1:
            (first, first_path), (second, second_path), *_ = values.items()
            raise UserError(
                f"{first_path} has {name} {first}, but {second_path} has {second}. "
                "Files that are read together must be made alike."
            )
        common[name] = next(iter(values), None)
    return RecordFormat.of(common, found[0].path)


def _all_shards(name: str) -> list[str]:
    shards = metadata.existing_shards(name)
    if shards and (missing := set(metadata.shard_names(name, int(shards[0][-5:]))) - set(shards)):
        raise UserError(f"{name}: lacks {some_of(missing)}.")
    return shards


def _without(paths: list[str], held_out: set[str]) -> list[str]:
    if len(held_out) in (0, len(paths)):
        return paths
    _log.info("Not training on %s, which is held out.", some_of(held_out))
    return [path for path in paths if path not in held_out]


def _describe(path: str) -> tuple[str, RecordInfo | None]:
    """Returns the fingerprint, and what the metadata file says if there is one."""
    info = metadata.read(path)
    return (info and info.fingerprint) or metadata.fingerprint(path), info


def _scan(path: str) -> RecordInfo:
    """Reads and checks every record."""
    if not starts_like_records(path):
        raise UserError(f"{path}: not a TFRecord file. Make records with create_pretraining_data.py.")
    if files.size(path) > 100 << 20:
        _log.info("Reading through %s to count and check its records.", os.path.basename(path))
    records, example_count, largest_id, has_pairs = 0, 0, 0, False
    try:
        dataset = read(path)
        record_format = _format_of(path, dataset.take(1).get_single_element().numpy())
        for serialized in dataset.batch(4096).prefetch(1):
            parsed = tf.io.parse_example(serialized, feature_spec(record_format))
            batch = {name: feature.numpy() for name, feature in parsed.items()}
            records += len(serialized)
            example_count += examples.count(batch)["examples"]
            for name in {"input_ids", "masked_lm_ids"} & batch.keys():
                largest_id = max(largest_id, int(batch[name].max()))
            if not _is_in_range(batch, record_format):
                raise UserError(f"{path}: holds a negative id, a third segment or a position past the end.")
            has_pairs |= bool(batch["segment_ids"].any())
    except (tf.errors.DataLossError, DecodeError):
        raise UserError(f"{path}: cut short or damaged. Make or copy it again.") from None
    except tf.errors.InvalidArgumentError:
        raise UserError(f"{path}: its records do not all have BERT's features at one length.") from None
    record_format = dataclasses.replace(record_format, next_sentence=has_pairs)
    return RecordInfo(record_format, records, files.size(path), largest_id, examples=example_count)


def _is_in_range(batch: dict[str, np.ndarray], record_format: RecordFormat) -> bool:
    limits = dict.fromkeys(("input_mask", "segment_ids", "next_sentence_labels"), 2) | _added_features(record_format)
    limits |= dict.fromkeys(("masked_lm_positions", "word_ids", "position_ids"), record_format.max_seq_length)
    return all(array.min() >= 0 and array.max() < limits.get(name, math.inf) for name, array in batch.items())


def _format_of(path: str, serialized: bytes) -> RecordFormat:
    features = tf.train.Example.FromString(serialized).features.feature
    widths = {name: len(feature.int64_list.value) for name, feature in features.items()}
    if "input_ids" not in widths or not widths.keys() & {"masked_lm_ids", "word_ids"}:
        raise UserError(f"{path}: not pre-training records; its features are {some_of(widths, 8) or 'none'}.")
    length, is_masked = widths["input_ids"], "masked_lm_ids" in widths
    slots = widths.get("masked_lm_ids", math.ceil(length * DEFAULT_MASKED_LM_PROB))
    per_record = widths.get("next_sentence_labels", 1) if "position_ids" in widths else 1
    variants = tuple(kind.for_features(widths) for kind in record_hook_types())
    # Whether there are pairs is known only after all the records have been read.
    return RecordFormat(length, slots, is_masked, False, max_examples_per_seq=per_record, variants=variants)

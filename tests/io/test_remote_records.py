"""What opening records costs on a remote file system, counted on ram://."""

import collections
import os
import subprocess
import sys

import pytest
import tensorflow as tf

from wwm_tf.io import files
from wwm_tf.pretraining.records import batches, metadata, record_files
from wwm_tf.pretraining.records.record_files import RecordSet

SHARDS = 4


class CountingFileSystem:
    """Passes each call on to tf.io.gfile, and notes its path and the bytes that are read."""

    def __init__(self):
        self.requests, self.bytes = [], collections.Counter()

    def __getattr__(self, name):
        return lambda path: self.requests.append(path) or getattr(tf.io.gfile, name)(path)

    def GFile(self, path, mode):
        counted = self

        class File(tf.io.gfile.GFile):
            def read(self, size):
                content = super().read(size)
                counted.bytes[path] += len(content)
                return content

        self.requests.append(path)
        return File(path, mode)


@pytest.fixture
def bucket(cli, tiny, tmp_path):
    folder = f"ram://{tmp_path.name}"
    create = {"input_file": tiny.corpus, "vocab_file": tiny.vocab, "max_seq_length": 32, "dupe_factor": 200}
    cli("create_pretraining_data", output_file=f"{folder}/train", num_shards=SHARDS, **create)
    return folder


def opened(pattern, monkeypatch):
    system = CountingFileSystem()
    monkeypatch.setattr(files, "gfile", lambda: system)
    return RecordSet.open(record_files.find_for_training(pattern, []), is_for_training=True), system


@pytest.mark.parametrize("pattern", ["", "/train*"])
def test_opening_takes_a_few_requests_a_shard_and_reads_no_records(bucket, pattern, monkeypatch):
    records, counted = opened(bucket + pattern, monkeypatch)
    assert len(records.files) == SHARDS
    assert len(counted.requests) <= 5 * SHARDS + 8
    assert all(path.endswith(metadata.ENDING) for path in counted.bytes) and counted.bytes.total() < 1000 * SHARDS
    assert [file.fingerprint for file in records.files] == [metadata.fingerprint(file.path) for file in records.files]


def test_records_of_earlier_releases_cost_their_first_kilobytes(bucket, monkeypatch):
    paths = record_files.find(bucket)
    fingerprint = RecordSet.open(paths).fingerprint
    for path in map(metadata.path_for, paths):
        older = files.read_text(path).replace('"fingerprint"', '"unknown"')
        tf.io.write_file(path, older)
    records, counted = opened(bucket, monkeypatch)
    assert records.fingerprint == fingerprint
    assert all(counted.bytes[path] == 1 << 16 < tf.io.gfile.stat(path).length for path in paths)


def test_every_reader_of_records_sets_its_own_small_buffer(tiny, monkeypatch):
    buffers, real = [], tf.data.TFRecordDataset
    monkeypatch.setattr(tf.data, "TFRecordDataset", lambda path, buffer_size: buffers.append(buffer_size) or real(path))
    records, context = RecordSet.open([str(tiny.records)]), tf.distribute.InputContext()
    batches.training_batches(records, None, 2, 0, 0, context)
    batches.evaluation_batches(records, None, 2, 2, context)
    assert buffers == [4 << 20] * 4 + [128 << 10]


def test_the_block_cache_is_off_before_tensorflow_is_imported_unless_the_user_set_it():
    """A stand-in for the import prints the environment that TensorFlow would see."""
    code = (
        "import importlib, os, sys; from wwm_tf import startup\n"
        "names = 'GCS_READ_CACHE_BLOCK_SIZE_MB', 'GCS_READ_CACHE_MAX_SIZE_MB'\n"
        "importlib.import_module = lambda name: sys.modules.update({name: print(*map(os.environ.get, names))})\n"
        "startup.import_tensorflow()"
    )
    for own, expected in (({}, b"0 0\n"), ({"GCS_READ_CACHE_BLOCK_SIZE_MB": "16"}, b"16 0\n")):
        clean = {name: value for name, value in os.environ.items() if not name.startswith("GCS_")}
        assert subprocess.check_output([sys.executable, "-c", code], env=clean | own) == expected

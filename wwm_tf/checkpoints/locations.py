"""Finds a model's files from a folder, a file, a zip or a name on the hub. It does not import TensorFlow."""

import atexit
import contextlib
import dataclasses
import fnmatch
import functools
import hashlib
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from typing import Any

from wwm_tf.checkpoints.heads import data_files, head_files, head_types
from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.io import files, hub
from wwm_tf.modeling.variant import variant_types

VOCAB_FILE = "vocab.txt"
GOOGLE_CONFIG_FILE, TRANSFORMERS_CONFIG_FILE = "bert_config.json", "config.json"
TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE = "special_tokens_map.json", "added_tokens.json"
# These three are files of sentence-transformers.
MODULES_FILE, SENTENCE_CONFIG_FILE = "modules.json", "sentence_bert_config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
SETTINGS_FILE, RUN_FILE = "wwm_tf.json", "run.json"
TOKENIZER_SETTINGS = (SETTINGS_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, ADDED_TOKENS_FILE)
STATE_FILE, DIGESTS_FILE = "checkpoint", "training_digests.bin"
SAFETENSORS_FILE, PYTORCH_FILE = "model.safetensors", "pytorch_model.bin"
MAX_UNZIPPED_BYTES = 32 << 30
_CHECKPOINT_ENDING = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_PYTORCH_ENDINGS = (".safetensors", ".bin", ".pt", ".pth")
_PYTORCH_STARTS = (b"PK", b"\x80\x02")  # exBERT's files have no ending, so their first bytes must tell.
_INDEX_ENDING = ".index.json"  # Such a file lists a model's shards.
_PYTORCH_FILES = (SAFETENSORS_FILE, SAFETENSORS_FILE + _INDEX_ENDING, PYTORCH_FILE, PYTORCH_FILE + _INDEX_ENDING)
_PYTORCH_DATA = (SAFETENSORS_FILE, "model-*-of-*.safetensors", PYTORCH_FILE, "pytorch_model-*-of-*.bin")
_ADAPTER_FILE = "adapter_config.json"
_VOCABULARIES = (VOCAB_FILE, TOKENIZER_FILE)
_OTHER_GOOGLE_CONFIGS = "bert_config?*.json"  # The released RBT3 has bert_config_rbt3.json.
# The names, or patterns, of the files that transformers and sentence-transformers take their settings from.
_FOREIGN_SETTINGS = (
    *(TRANSFORMERS_CONFIG_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE),
    *(MODULES_FILE, SENTENCE_CONFIG_FILE, PROMPTS_FILE, "?_Pooling/config.json"),
)
_DESCRIPTIONS = (*_FOREIGN_SETTINGS, VOCAB_FILE, SETTINGS_FILE)
_LFS_POINTER = b"version https://git-lfs"


@dataclasses.dataclass(frozen=True)
class WeightsPath:
    path: str  # A TF1 prefix or a PyTorch file. The config and the vocabulary are in the same folder.
    is_pytorch: bool

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def data_files(self) -> list[str]:
        """Returns the files that hold the tensors."""
        if not self.is_pytorch:
            start = f"{os.path.basename(self.path)}.data-"
            return [os.path.join(self.folder, name) for name in files.names_in(self.folder) if name.startswith(start)]
        if not self.path.endswith(_INDEX_ENDING):
            return [self.path]
        if not isinstance(shards := files.read_json(self.path).get("weight_map"), dict):
            raise UserError(f"{self.path}: has no weight_map, so it is not a list of a model's shards.")
        names = sorted({os.path.basename(str(name)) for name in shards.values()})
        if missing := [name for name in names if not holds(self.folder, name)]:
            raise UserError(f"{self.path}: lists {some_of(missing)}, which is not beside it. Get the model again.")
        return [os.path.join(self.folder, name) for name in names]

    def version(self) -> list[tuple[int, int]] | None:
        """Returns the times and sizes of the files. It returns None for a URL, or if the files are gone."""
        with contextlib.suppress(OSError, UserError):
            paths = [] if files.is_remote(self.path) else self.data_files()
            return [(status.st_mtime_ns, status.st_size) for status in map(os.stat, paths)] or None
        return None

    def fingerprint(self) -> str:
        """Returns a digest that tells models apart. A TF1 index holds every tensor's checksum, so it is enough."""
        return "".join(map(files.digest, self.data_files() if self.is_pytorch else [f"{self.path}.index"]))


def find_weights(path: str) -> WeightsPath:
    """Finds the weights from a folder, a TF1 prefix or any of its files, a PyTorch file, a zip, or a hub name."""
    if not (weights := _weights_at(path) or weights_in(_folder_of(path, with_weights=True))):
        if {"saved_model", "saved_model.pb", "quantized", "model.tflite", "onnx", "model.onnx"} & set(
            files.names_in(path)
        ):
            raise UserError(f"{path}: is an export for serving. Name the model that it was made from.")
        raise UserError(f"{path}: holds no checkpoint: no *.index, {SAFETENSORS_FILE} or {PYTORCH_FILE}.")
    for file in [*weights.data_files(), f"{weights.path}.index"]:
        check_downloaded(file)
    if weights.is_pytorch and holds(weights.folder, _ADAPTER_FILE):
        raise UserError(f"{path}: has a PEFT adapter, which is not supported. Save it after merge_and_unload().")
    return weights


def find_vocabulary(path: str) -> str:
    """Returns the vocabulary's path. It takes that file itself, or anything that `find_weights` takes."""
    if weights := _weights_at(path):
        path = weights.folder or "."
    elif files.exists(path) and not files.is_folder(path) and not path.lower().endswith(".zip"):
        return path
    if vocabulary := vocabulary_in(_folder_of(path, with_weights=False)):
        return vocabulary
    raise UserError(f"{path}: holds no {VOCAB_FILE}.")


def vocabulary_in(folder: str) -> str | None:
    return next(filter(files.exists, (os.path.join(folder, name) for name in _VOCABULARIES)), None)


def config_in(folder: str, prefers_transformers: bool) -> str | None:
    entries, preferred = files.names_in(folder), [GOOGLE_CONFIG_FILE, TRANSFORMERS_CONFIG_FILE]
    if prefers_transformers:
        preferred.reverse()
    if len(others := fnmatch.filter(entries, _OTHER_GOOGLE_CONFIGS)) == 1 and others[0] not in _files_with_weights():
        preferred += others
    return next((os.path.join(folder, name) for name in preferred if name in entries), None)


def holds(folder: str, name: str) -> bool:
    return files.exists(os.path.join(folder, name))


def optional_json(folder: str, name: str) -> dict[str, Any]:
    """Returns the content of one of a folder's JSON files, or an empty dictionary if it has no such file."""
    if not holds(folder, name):
        return {}
    check_downloaded(path := os.path.join(folder, name))
    return files.read_json(path)


def transformers_config(folder: str) -> dict[str, Any]:
    try:
        return optional_json(folder, TRANSFORMERS_CONFIG_FILE)
    except UserError:  # It may be another program's config.json, or a broken one that a flag replaces.
        return {}


def is_own(folder: str) -> bool:
    """Returns whether wwm_tf.json describes the folder. It does not in a bundle that transformers has rewritten."""
    if not holds(folder, SETTINGS_FILE):
        return False
    digests = optional_json(folder, SETTINGS_FILE).get("exported")
    for name, digest in digests.items() if isinstance(digests, dict) else ():
        if _is_among(name, _FOREIGN_SETTINGS) and holds(folder, name):
            with files.open_binary(os.path.join(folder, name)) as stream:
                content = stream.read().replace(b"\r\n", b"\n")  # Git may have changed the line ends.
            if not hashlib.sha256(content).hexdigest().startswith(str(digest)):
                return False
    return True


def check_downloaded(path: str) -> None:
    """Refuses the short text that stands for a large file in a repository that was cloned without Git LFS."""
    if not files.is_regular(path):
        return
    with files.open_binary(path) as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path}: is a Git LFS pointer, not the file itself. Run git lfs pull in its repository.")


def weights_in(folder: str) -> WeightsPath | None:
    """Returns the TF1 checkpoint that the state file names, or else the newest one, or else the PyTorch weights."""
    entries = files.names_in(folder)
    prefixes = [name.removesuffix(".index") for name in entries if name.endswith(".index")]
    pytorch = next((WeightsPath(os.path.join(folder, name), True) for name in _PYTORCH_FILES if name in entries), None)
    # An index with no data beside it may be anything. It counts only where there is no other model.
    whole = [prefix for prefix in prefixes if any(name.startswith(f"{prefix}.data-") for name in entries)]
    if (whole or pytorch) and not saved_steps(folder):
        prefixes = whole
    # A model that transformers fine-tuned may be saved beside the checkpoint that it started from.
    architectures = str(transformers_config(folder).get("architectures")) if pytorch else ""
    if any(kind.transformers_task in architectures for kind in head_types() if kind.transformers_task):
        return pytorch
    if STATE_FILE in entries:  # Only the base name in it counts, because the folder may have been moved.
        named = re.search(r'^model_checkpoint_path: "(.*)"', files.read_text(os.path.join(folder, STATE_FILE)), re.M)
        if named and re.fullmatch(r"run_\d+/model\.ckpt-\d+", named[1]):  # The best of several runs.
            return _weights_at(os.path.join(folder, named[1]))
        if named and os.path.basename(named[1]) in prefixes:
            prefixes = [os.path.basename(named[1])]
    if len(prefixes) > 1 and (steps := saved_steps(folder)):
        prefixes = [f"model.ckpt-{steps[-1]}"]
    if len(prefixes) > 1:
        raise UserError(f"{folder}: holds several checkpoints ({some_of(prefixes)}). Name one.")
    return WeightsPath(os.path.join(folder, prefixes[0]), is_pytorch=False) if prefixes else pytorch


def saved_steps(folder: str) -> list[int]:
    matches = (re.fullmatch(r"model\.ckpt-(\d+)\.index", name) for name in files.names_in(folder))
    return sorted(int(match[1]) for match in matches if match)


def _files_with_weights() -> list[str]:
    """Returns the patterns of the other files that are needed together with the weights."""
    of_variants = [name for kind in variant_types() for name in kind.bundle_files]
    return [f"*{_INDEX_ENDING}", _ADAPTER_FILE, *head_files(), *data_files(), *of_variants]


def _is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _weights_at(path: str) -> WeightsPath | None:
    if files.exists(f"{(prefix := _CHECKPOINT_ENDING.sub('', path))}.index"):
        return WeightsPath(prefix, is_pytorch=False)
    if not files.is_regular(path) or path.lower().endswith(".zip") or prefix != path:
        return None
    with files.open_binary(path) as stream:
        is_pytorch = path.endswith((*_PYTORCH_ENDINGS, _INDEX_ENDING)) or stream.read(2) in _PYTORCH_STARTS
    return WeightsPath(path, is_pytorch=True) if is_pytorch else None


def _folder_of(path: str, with_weights: bool) -> str:
    if files.is_folder(path):
        return path
    if not files.exists(path):
        if not with_weights:
            return hub.download(path, [_VOCABULARIES], _DESCRIPTIONS)
        required = [_VOCABULARIES, [TRANSFORMERS_CONFIG_FILE], _PYTORCH_DATA]
        return hub.download(path, required, [*_DESCRIPTIONS, *_files_with_weights()])
    if path.lower().endswith(".zip"):
        status = None if files.is_remote(path) else os.stat(path)
        return _unzip(path, with_weights, status and (status.st_ino, status.st_mtime_ns, status.st_size))
    if _CHECKPOINT_ENDING.search(path):
        raise UserError(f"{path}: the .index file that belongs beside it is missing.")
    raise UserError(f"{path}: not a checkpoint. Name a model's folder, a checkpoint's prefix or a zip.")


@functools.cache  # A program may open the same zip many times.
def _unzip(path: str, with_weights: bool, version: object) -> str:
    """Unpacks a model's files, without their folders, into a folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="wwm_tf-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    wanted: tuple[str, ...] = (*_DESCRIPTIONS, GOOGLE_CONFIG_FILE, _OTHER_GOOGLE_CONFIGS)
    if with_weights:
        wanted += (*_PYTORCH_DATA, "*.index", "*.data-*-of-*", STATE_FILE, RUN_FILE, DIGESTS_FILE)
        wanted += tuple(map(os.path.basename, _files_with_weights()))
    check_downloaded(path)
    try:
        with files.local_copy(path) as local, zipfile.ZipFile(local) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise UserError(f"{path}: unpacks to over {MAX_UNZIPPED_BYTES >> 30} GB. Unzip it yourself.")
            for member in archive.infolist():
                *parents, name = member.filename.split("/")
                if parents and re.fullmatch(r"\d_[A-Z]\w+", parents[-1]):  # A module of sentence-transformers.
                    name = f"{parents[-1]}/{name}"
                if os.path.basename(name).startswith(".") or not _is_among(name, wanted):
                    continue
                if os.path.exists(target := os.path.join(folder, name)):
                    raise UserError(f"{path}: holds more than one {name}. Unzip it and name one model.")
                os.makedirs(os.path.dirname(target), exist_ok=True)
                with archive.open(member) as source, open(target, "wb") as destination:
                    shutil.copyfileobj(source, destination)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None
    return folder

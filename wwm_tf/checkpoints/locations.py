"""Finds a model's files from whatever a user calls "the checkpoint". Needs no TensorFlow."""

import atexit
import dataclasses
import os
import re
import shutil
import tempfile
import zipfile
import zlib

from wwm_tf.errors import UserError, first_line, some_of
from wwm_tf.io import files, hub

VOCAB_FILE = "vocab.txt"
GOOGLE_CONFIG_FILE, TRANSFORMERS_CONFIG_FILE = "bert_config.json", "config.json"
TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
SETTINGS_FILE = "wwm_tf.json"
STATE_FILE = "checkpoint"
SAFETENSORS_FILE, PYTORCH_FILE = "model.safetensors", "pytorch_model.bin"
# The parts of a bundle that transformers has no class for.
HEAD_FILES = TAGGER_FILE, DETECTION_FILE = "tagger_head.safetensors", "replaced_word_head.safetensors"
PINYIN_FOLDER, PINYIN_FILES = "config", ("pinyin_map.json", "pinyin2tensor.json")  # Of a ChineseBERT bundle.
LEXICON_FILES = WORDS_FILE, BIGRAMS_FILE = "lexicon.tsv", "bigrams.txt"

MAX_UNZIPPED_BYTES = 32 << 30
_CHECKPOINT_ENDING = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_PYTORCH_ENDINGS = (".safetensors", ".bin", ".pt", ".pth")
_PYTORCH_STARTS = (b"PK", b"\x80\x02")  # exBERT's files have no ending, so their first bytes must tell.
_VOCABULARIES = (VOCAB_FILE, TOKENIZER_FILE)
_DESCRIPTIONS = (*_VOCABULARIES, GOOGLE_CONFIG_FILE, TRANSFORMERS_CONFIG_FILE, TOKENIZER_CONFIG_FILE, SETTINGS_FILE)
_WEIGHT_FILES = (SAFETENSORS_FILE, PYTORCH_FILE, *HEAD_FILES, *PINYIN_FILES, *LEXICON_FILES)


@dataclasses.dataclass(frozen=True)
class Weights:
    path: str  # A TF1 prefix or a PyTorch file. The config and the vocabulary lie beside it.
    is_pytorch: bool

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def fingerprint(self) -> str:
        """Tells models apart. A TF1 index holds every tensor's checksum."""
        return files.digest(self.path if self.is_pytorch else f"{self.path}.index")


def find_weights(path: str) -> Weights:
    """From a folder, a TF1 prefix or any of its files, a PyTorch file, a zip, or a name on the hub."""
    if weights := _weights_at(path) or weights_in(_folder_of(path, with_weights=True)):
        return weights
    if {"saved_model", "saved_model.pb", "quantized", "model.tflite"} & set(files.names_in(path)):
        raise UserError(f"{path}: is an export for serving. Name the model that it was made from.")
    raise UserError(f"{path}: holds no checkpoint: no *.index, {SAFETENSORS_FILE} or {PYTORCH_FILE}.")


def find_vocabulary(path: str) -> str:
    """From the file itself, or from anything that `find_weights` takes."""
    if weights := _weights_at(path):
        path = weights.folder or "."
    elif files.exists(path) and not files.is_folder(path) and not path.lower().endswith(".zip"):
        return path
    if vocabulary := vocabulary_in(_folder_of(path, with_weights=False)):
        return vocabulary
    raise UserError(f"{path}: holds no {VOCAB_FILE}.")


def vocabulary_in(folder: str) -> str | None:
    return next(filter(files.exists, (os.path.join(folder, name) for name in _VOCABULARIES)), None)


def weights_in(folder: str) -> Weights | None:
    """The TF1 checkpoint that a folder's state file names, or else its newest, or else its PyTorch weights."""
    entries = files.names_in(folder)
    prefixes = [name.removesuffix(".index") for name in entries if name.endswith(".index")]
    if STATE_FILE in entries:  # Only its last part counts, because the folder may have been moved.
        named = re.search(r'^model_checkpoint_path: "(.*)"', files.read_text(os.path.join(folder, STATE_FILE)), re.M)
        if named and re.fullmatch(r"run_\d+/model\.ckpt-\d+", named[1]):  # The best of several runs.
            return _weights_at(os.path.join(folder, named[1]))
        if named and os.path.basename(named[1]) in prefixes:
            prefixes = [os.path.basename(named[1])]
    if len(prefixes) > 1 and (steps := saved_steps(folder)):
        prefixes = [f"model.ckpt-{steps[-1]}"]
    if len(prefixes) > 1:
        raise UserError(f"{folder}: holds several checkpoints ({some_of(prefixes)}). Name one.")
    if prefixes:
        return Weights(os.path.join(folder, prefixes[0]), is_pytorch=False)
    present = [name for name in (SAFETENSORS_FILE, PYTORCH_FILE) if name in entries]
    return Weights(os.path.join(folder, present[0]), is_pytorch=True) if present else None


def saved_steps(folder: str) -> list[int]:
    matches = (re.fullmatch(r"model\.ckpt-(\d+)\.index", name) for name in files.names_in(folder))
    return sorted(int(match[1]) for match in matches if match)


def _weights_at(path: str) -> Weights | None:
    if files.exists(f"{(prefix := _CHECKPOINT_ENDING.sub('', path))}.index"):
        return Weights(prefix, is_pytorch=False)
    if not files.is_regular(path) or path.lower().endswith(".zip") or prefix != path:
        return None
    with files.open_binary(path) as stream:
        is_pytorch = path.endswith(_PYTORCH_ENDINGS) or stream.read(2) in _PYTORCH_STARTS
    return Weights(path, is_pytorch=True) if is_pytorch else None


def _folder_of(path: str, with_weights: bool) -> str:
    if files.is_folder(path):
        return path
    if not files.exists(path):
        required = [list(_VOCABULARIES)]
        if with_weights:
            required += [[TRANSFORMERS_CONFIG_FILE], [SAFETENSORS_FILE, PYTORCH_FILE]]
        tables = [f"{PINYIN_FOLDER}/{name}" for name in PINYIN_FILES]
        optional = [TOKENIZER_CONFIG_FILE, SETTINGS_FILE, *HEAD_FILES, *LEXICON_FILES, *tables]
        return hub.download(path, required, optional)
    if path.lower().endswith(".zip"):
        return _unzip(path, with_weights)
    if _CHECKPOINT_ENDING.search(path):
        raise UserError(f"{path}: the .index file that belongs beside it is missing.")
    raise UserError(f"{path}: not a checkpoint. Name a model's folder, a checkpoint's prefix or a zip.")


def _unzip(path: str, with_weights: bool) -> str:
    """Unpacks a model's files, by their bare names, into a folder that lasts as long as this process."""
    folder = tempfile.mkdtemp(prefix="wwm_tf-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with files.local_copy(path) as local, zipfile.ZipFile(local) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
                raise UserError(f"{path}: unpacks to over {MAX_UNZIPPED_BYTES >> 30} GB. Unzip it yourself.")
            for member in archive.infolist():
                name = os.path.basename(member.filename)
                is_weights = _CHECKPOINT_ENDING.search(name) or name in _WEIGHT_FILES
                if name.startswith(".") or not (name in _DESCRIPTIONS or (with_weights and is_weights)):
                    continue
                if os.path.exists(target := os.path.join(folder, name)):
                    raise UserError(f"{path}: holds more than one {name}. Unzip it and name one model.")
                with archive.open(member) as source, open(target, "wb") as destination:
                    shutil.copyfileobj(source, destination)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path}: cut short or damaged ({first_line(error)}).") from None
    return folder

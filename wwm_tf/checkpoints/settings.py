"""Reads a folder's settings and vocabulary: from our own wwm_tf.json, or else from the files of transformers."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator
from typing import Any

from wwm_tf.checkpoints import locations, sentence_pooling, transformers_tokenizer
from wwm_tf.checkpoints.heads import HeadConfig, head_in, head_types
from wwm_tf.checkpoints.sentence_pooling import Pooling
from wwm_tf.checkpoints.transformers_tokenizer import StoredTokenizer
from wwm_tf.errors import UserError
from wwm_tf.io import formats
from wwm_tf.modeling.variant import Variant, variant_types
from wwm_tf.text.vocabulary import TokenizerRules, Vocabulary

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Settings:
    """How the model reads text, and what it computes on top of its encoder. None means that it is not recorded."""

    do_lower_case: bool | None = None
    segmenter: str | None = None
    max_seq_length: int | None = None
    head: HeadConfig | None = None  # Only a fine-tuned model has one.
    variants: tuple[Variant, ...] = ()  # These change only the text. In the file, their fields are top-level keys.
    pooling: Pooling | None = None  # Only a sentence-embedding model has one.

    @classmethod
    def read(cls, folder: str) -> "Settings":
        """Returns what the folder's wwm_tf.json says, or the defaults if it has none."""
        if not locations.holds(folder, locations.SETTINGS_FILE):
            return cls()
        values = formats.read(path := os.path.join(folder, locations.SETTINGS_FILE))
        variants = tuple(filter(None, (formats.build(kind, values, path) for kind in variant_types(False))))
        return formats.build(cls, values | {"head": _read_head(values.get("head"), path), "variants": variants}, path)

    def to_dict(self) -> dict[str, Any]:
        head = dataclasses.asdict(self.head) | {"kind": self.head.kind} if self.head else None
        values = dataclasses.asdict(self)
        variants = values.pop("variants")
        return values | {"head": head} | {name: value for variant in variants for name, value in variant.items()}

    def write(self, folder: str, vocabulary: Vocabulary | None) -> None:
        values = self.to_dict()
        if vocabulary:
            values |= {"vocab_digest": vocabulary.digest, "tokenizer": dataclasses.asdict(vocabulary.rules)}
        formats.write(os.path.join(folder, locations.SETTINGS_FILE), values)

    def lower_cases(self, vocabulary: Vocabulary) -> bool:
        return not vocabulary.has_capitals if self.do_lower_case is None else self.do_lower_case


def read(folder: str | None, vocab_file: str | None, positions: int) -> tuple[Settings, Vocabulary | None]:
    """Returns the settings and the vocabulary of the model in `folder`. `positions` is its longest input."""
    settings, is_lowered_first = (Settings(), False) if folder is None else _model_settings(folder)
    if not vocab_file:
        return settings, None
    # A Trainer's checkpoint may have no tokenizer. Then the one that --vocab_file belongs to is the model's.
    if not _has_tokenizer(folder) and is_part_of_model(vocab_file):
        vocabulary_folder = os.path.dirname(vocab_file)
        folder = vocabulary_folder if folder is None or _has_tokenizer(vocabulary_folder) else folder
    tokenizer = _tokenizer(folder, vocab_file)
    settings, vocabulary = dataclasses.replace(settings, do_lower_case=tokenizer.do_lower_case), tokenizer.vocabulary
    if is_lowered_first and not settings.do_lower_case:
        settings = dataclasses.replace(settings, do_lower_case=True)
        vocabulary = vocabulary.with_rules(strips_accents=bool(vocabulary.rules.strips_accents))
    if not vocabulary.rules.follows_transformers or locations.is_own(folder or ""):
        return settings, vocabulary
    if settings.head or settings.pooling:
        return _as_fine_tuned(settings, tokenizer, positions), vocabulary
    if not (settings.do_lower_case or vocabulary.has_capitals):  # As with bert-base-chinese.
        settings = dataclasses.replace(settings, do_lower_case=True)
        _log.warning(
            "The tokenizer is set not to lower-case, but its vocabulary has no capitals, which would all be [UNK]. "
            "Text is lower-cased, unless a command is given --do_lower_case=false."
        )
    return settings, vocabulary.with_rules(matches_special_tokens=False)


def read_vocabulary(vocab_file: str) -> Vocabulary:
    """Returns a vocabulary for use on a corpus, with the tokenizer rules of the model that it is part of."""
    folder = os.path.dirname(vocab_file) if is_part_of_model(vocab_file) else None
    return _tokenizer(folder, vocab_file).vocabulary.with_rules(matches_special_tokens=False)


def is_part_of_model(vocab_file: str) -> bool:
    return os.path.basename(vocab_file) in (locations.VOCAB_FILE, locations.TOKENIZER_FILE)


def _has_tokenizer(folder: str | None) -> bool:
    return folder is not None and any(locations.holds(folder, name) for name in locations.TOKENIZER_SETTINGS)


def _as_fine_tuned(settings: Settings, tokenizer: StoredTokenizer, positions: int) -> Settings:
    """Adds what the tokenizer says about the inputs of a model that was fine-tuned in transformers."""
    head, pooling, length = settings.head, settings.pooling, min(tokenizer.max_length or positions, positions)
    if head:
        head = head.with_tokenizer(tokenizer.splits_characters)
    if pooling:
        pooling = dataclasses.replace(pooling, max_length=min(pooling.max_length or length, positions))
    return dataclasses.replace(settings, head=head, pooling=pooling, max_seq_length=length if head else None)


def _model_settings(folder: str) -> tuple[Settings, bool]:
    """Returns the settings, and whether sentence-transformers lower-cases a text before the tokenizer sees it."""
    own = Settings.read(folder)
    if locations.is_own(folder):
        return own, False
    # A bundle may have been changed in transformers. Its variants stay, because transformers knows none.
    head = found if isinstance(found := head_in(locations.transformers_config(folder)), HeadConfig) else None
    with _naming_bad_settings(folder, "sentence-transformers"):
        pooling, is_lowered_first = sentence_pooling.read(folder)
    return Settings(segmenter=own.segmenter, head=head, variants=own.variants, pooling=pooling), is_lowered_first


def _tokenizer(folder: str | None, vocab_file: str) -> StoredTokenizer:
    locations.check_downloaded(vocab_file)
    if folder is not None and locations.is_own(folder):
        return _own_tokenizer(folder, vocab_file)
    if folder is not None and transformers_tokenizer.describes(folder):
        with _naming_bad_settings(folder, "tokenizer"):
            return transformers_tokenizer.read(folder, vocab_file)
    return StoredTokenizer(Vocabulary.read(vocab_file), None)


@contextlib.contextmanager
def _naming_bad_settings(folder: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"a {kind} file has a missing or wrongly typed setting ({error})"
        raise UserError(f"{folder or '.'}: {cause}. Save it again with save_pretrained.") from None


def _own_tokenizer(folder: str, vocab_file: str) -> StoredTokenizer:
    values = formats.read(path := os.path.join(folder, locations.SETTINGS_FILE))
    rules = formats.build(TokenizerRules, values.get("tokenizer", {}), path)
    if vocab_file == os.path.join(folder, locations.TOKENIZER_FILE):  # It keeps the added tokens apart.
        vocab_file = locations.vocabulary_in(folder) or vocab_file
    vocabulary = Vocabulary(Vocabulary.entries_in(vocab_file), rules)
    if values.get("vocab_digest") not in (None, vocabulary.digest):
        raise UserError(
            f"{vocab_file}: is not the vocabulary that the model was saved with, so its ids may be wrong. Restore "
            f'the original file. If you replaced entries on purpose, delete "vocab_digest" from {path}.'
        )
    return StoredTokenizer(vocabulary.checked(vocab_file), Settings.read(folder).do_lower_case)


def _read_head(values: Any, path: str) -> HeadConfig | None:
    if values is None:
        return None
    by_kind = {kind.kind: kind for kind in head_types()}
    if not isinstance(values, dict) or str(values.get("kind")) not in by_kind:
        raise UserError(f"{path}: describes a kind of head that this wwm_tf does not know. Upgrade wwm_tf.")
    return formats.build(by_kind[values["kind"]], values, path)

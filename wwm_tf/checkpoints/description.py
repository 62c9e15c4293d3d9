"""What a model folder says of itself beside the weights. Needs no TensorFlow."""

import contextlib
import dataclasses
import os
from typing import Any

from wwm_tf.checkpoints import lexicon_files, locations, transformers_heads
from wwm_tf.errors import UserError
from wwm_tf.io import files, formats, staging
from wwm_tf.modeling.config import EXTENSION_KEYS, BertConfig
from wwm_tf.modeling.head_configs import BY_KIND, LEXICON_ENCODERS, HeadConfig, LexiconConfig, TaggerConfig
from wwm_tf.text.lexicon import Lexicon
from wwm_tf.text.markers import Markers
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.variant_tokenizer import VariantTokenizer
from wwm_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Settings:
    """How the model's text was prepared. None is for what nobody recorded."""

    do_lower_case: bool | None = None
    segmenter: str | None = None
    max_seq_length: int | None = None
    head: HeadConfig | None = None  # Of a fine-tuned model.
    markers: Markers | None = None

    @classmethod
    def read(cls, folder: str) -> "Settings":
        if files.exists(path := os.path.join(folder, locations.SETTINGS_FILE)):
            values = formats.read(path)
            return formats.build(cls, values | {"head": _read_head(values.get("head"), path)}, path)
        tokenizer, config = (
            files.read_json(path) if files.exists(path := os.path.join(folder, name)) else {}
            for name in (locations.TOKENIZER_CONFIG_FILE, locations.TRANSFORMERS_CONFIG_FILE)
        )
        # Only a yes is believed: bert-base-chinese says no, though its vocabulary has no capitals.
        return cls(True if tokenizer.get("do_lower_case") else None, head=transformers_heads.head_in(config))

    def to_dict(self) -> dict[str, Any]:
        head = dataclasses.asdict(self.head) | {"kind": self.head.kind} if self.head else None
        return dataclasses.asdict(self) | {"head": head}

    @property
    def lexicon(self) -> LexiconConfig | None:
        return self.head.lexicon if isinstance(self.head, TaggerConfig) else None

    def lower_cases(self, vocabulary: Vocabulary) -> bool:
        return not vocabulary.has_capitals if self.do_lower_case is None else self.do_lower_case


@dataclasses.dataclass(frozen=True)
class Description:
    name: str  # What to call the model in a message.
    config: BertConfig
    vocabulary: Vocabulary | None
    settings: Settings
    lexicon: Lexicon | None = None

    def __post_init__(self) -> None:
        if self.vocabulary and (needed := self.vocabulary.largest_id + 1) > self.config.total_vocab_size:
            raise UserError(
                f"{self.name}: the vocabulary has {needed} entries, but vocab_size is {self.config.total_vocab_size}. "
                "Only exBERT adds entries: see --recipe=exbert and --extension_config_file."
            )

    @classmethod
    def read(
        cls,
        name: str,
        weights: locations.Weights | None,
        config_file: str | None = None,
        vocab_file: str | None = None,
        extension_config_file: str | None = None,
    ) -> "Description":
        """What lies beside the weights, except where a file is named."""
        own_config_file = _config_file_of(weights) if weights else None
        if not (config_file := config_file or own_config_file):
            raise UserError(f"{name}: has no {locations.GOOGLE_CONFIG_FILE} beside it. Pass --bert_config_file.")
        # Where a config says only "gelu", the weights keep the form that they came with.
        gelu_form = ("erf" if weights.is_pytorch else "tanh") if weights else None
        variant: dict[str, Any] = {}  # Likewise, a plain config does not undo a variant.
        if own_config_file and own_config_file != config_file:
            with contextlib.suppress(UserError):  # It may be the broken one that the flag replaces.
                own = _read_config(own_config_file, gelu_form)
                gelu_form, variant = own.gelu_form, own.variant_fields
        config = _read_config(config_file, gelu_form).extended(variant)
        # Our own exBERTs describe their extension, so one that needs this file is the original program's.
        if extension_config_file and not config.is_extended:
            config = config.extended(read_extension_sizes(extension_config_file) | {"has_exbert_quirks": True})

        if vocab_file:
            vocab_file = locations.find_vocabulary(vocab_file)
        elif weights:
            vocab_file = locations.vocabulary_in(weights.folder)
        vocabulary = Vocabulary.read(vocab_file) if vocab_file else None
        settings = Settings.read(weights.folder) if weights else Settings()
        if not (weights and settings.lexicon):
            return cls(name, config, vocabulary, settings)
        if settings.lexicon.encoder not in LEXICON_ENCODERS:
            raise UserError(f"{name}: has a lexicon encoder that this wwm_tf does not know. Upgrade wwm_tf.")
        return cls(name, config, vocabulary, settings, lexicon_files.read(weights.folder, settings.lexicon.digest))

    def write(self, folder: str) -> None:
        """In Google's layout. The settings go first: they mark the folder as one of ours."""
        formats.write(os.path.join(folder, locations.SETTINGS_FILE), self.settings.to_dict())
        staging.write_json(os.path.join(folder, locations.GOOGLE_CONFIG_FILE), self.config.to_dict())
        if self.vocabulary:
            self.vocabulary.write(os.path.join(folder, locations.VOCAB_FILE))
        if self.lexicon and self.settings.lexicon:
            lexicon_files.write(folder, self.lexicon)

    def with_settings(self, **changes: Any) -> "Description":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **changes))

    def check_takes_pairs(self) -> None:
        if self.config.type_vocab_size < 2:
            raise UserError(f"{self.name}: its type_vocab_size is 1, so it cannot take pairs of texts.")

    @property
    def known_vocabulary(self) -> Vocabulary:
        if not self.vocabulary:
            raise UserError(f"{self.name}: has no {locations.VOCAB_FILE} beside it. Pass --vocab_file.")
        return self.vocabulary

    @property
    def lower_cases(self) -> bool:
        return self.settings.lower_cases(self.known_vocabulary)

    @property
    def marker_ids(self) -> list[int]:
        return self.settings.markers.ids(self.known_vocabulary) if self.settings.markers else []

    def tokenizer(self, may_join_words: bool = True) -> Tokenizer:
        config, markers = self.config, self.settings.markers
        return VariantTokenizer(
            self.known_vocabulary,
            self.lower_cases,
            markers.for_raw_text() if markers else None,
            reads_pinyin=config.glyph_size > 0,
            joins_words=config.joins_words and may_join_words,
        )


def beside(vocab_file: str) -> tuple[Settings, BertConfig | None]:
    """What is known of the model that a vocabulary lies with. A file of another name is not that model's."""
    folder, name = os.path.split(vocab_file)
    config = None
    with contextlib.suppress(UserError):  # The folder may hold any config.json.
        if name in (locations.VOCAB_FILE, locations.TOKENIZER_FILE) and (
            path := _config_file_of(locations.Weights(vocab_file, is_pytorch=False))
        ):
            config = _read_config(path, None)
    return Settings.read(folder), config


def read_extension_sizes(path: str) -> dict[str, Any]:
    values = files.read_json(path)
    if missing := [key for key in EXTENSION_KEYS.values() if type(values.get(key)) is not int or values[key] < 0]:
        raise UserError(f"{path}: an extension's config needs a whole number as {missing[0]}.")
    return {ours: values[theirs] for ours, theirs in EXTENSION_KEYS.items()}


def _read_head(values: Any, path: str) -> HeadConfig | None:
    if values is None:
        return None
    if not isinstance(values, dict) or str(values.get("kind")) not in BY_KIND:
        raise UserError(f"{path}: describes a kind of head that this wwm_tf does not know. Upgrade wwm_tf.")
    return formats.build(BY_KIND[values["kind"]], values, path)


def _config_file_of(weights: locations.Weights) -> str | None:
    preferred = [locations.GOOGLE_CONFIG_FILE, locations.TRANSFORMERS_CONFIG_FILE]
    paths = (os.path.join(weights.folder, name) for name in preferred[:: -1 if weights.is_pytorch else 1])
    return next(filter(files.exists, paths), None)


def _read_config(path: str, gelu_form: str | None) -> BertConfig:
    values = files.read_json(path)
    try:
        return BertConfig.from_dict(values, gelu_form)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None

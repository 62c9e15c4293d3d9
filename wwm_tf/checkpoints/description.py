"""What a model folder says of itself beside the weights. Needs no TensorFlow."""

import contextlib
import dataclasses
import os
from typing import Any

from wwm_tf import files, formats, staging
from wwm_tf.checkpoints import locations, transformers_heads
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.head_configs import BY_KIND, HeadConfig
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Settings:
    """How the model's text was prepared. None is for what nobody recorded."""

    do_lower_case: bool | None = None
    segmenter: str | None = None
    max_seq_length: int | None = None
    head: HeadConfig | None = None  # Of a fine-tuned model.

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

    def lower_cases(self, vocabulary: Vocabulary) -> bool:
        return not vocabulary.has_capitals if self.do_lower_case is None else self.do_lower_case


@dataclasses.dataclass(frozen=True)
class Description:
    name: str  # What to call the model in a message.
    config: BertConfig
    vocabulary: Vocabulary | None
    settings: Settings

    def __post_init__(self) -> None:
        if self.vocabulary and (needed := self.vocabulary.largest_id + 1) > self.config.vocab_size:
            raise UserError(
                f"{self.name}: the vocabulary has {needed} entries, but vocab_size is {self.config.vocab_size}."
            )

    @classmethod
    def read(
        cls, name: str, weights: locations.Weights | None, config_file: str | None = None, vocab_file: str | None = None
    ) -> "Description":
        """What lies beside the weights, except where a file is named."""
        own_config_file = _config_file_of(weights) if weights else None
        if not (config_file := config_file or own_config_file):
            raise UserError(f"{name}: has no {locations.GOOGLE_CONFIG_FILE} beside it. Pass --bert_config_file.")
        # Where a config says only "gelu", the weights keep the form that they came with.
        gelu_form = ("erf" if weights.is_pytorch else "tanh") if weights else None
        if own_config_file and own_config_file != config_file:
            with contextlib.suppress(UserError):  # It may be the broken one that the flag replaces.
                gelu_form = _read_config(own_config_file, gelu_form).gelu_form
        config = _read_config(config_file, gelu_form)

        if vocab_file:
            vocab_file = locations.find_vocabulary(vocab_file)
        elif weights:
            vocab_file = locations.vocabulary_in(weights.folder)
        vocabulary = Vocabulary.read(vocab_file) if vocab_file else None
        return cls(name, config, vocabulary, Settings.read(weights.folder) if weights else Settings())

    def write(self, folder: str) -> None:
        """In Google's layout. The settings go first: they mark the folder as one of ours."""
        formats.write(os.path.join(folder, locations.SETTINGS_FILE), self.settings.to_dict())
        staging.write_json(os.path.join(folder, locations.GOOGLE_CONFIG_FILE), self.config.to_dict())
        if self.vocabulary:
            self.vocabulary.write(os.path.join(folder, locations.VOCAB_FILE))

    def with_settings(self, **changes: Any) -> "Description":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **changes))

    def check_takes_pairs(self) -> None:
        if self.config.type_vocab_size < 2:
            raise UserError(f"{self.name}: its type_vocab_size is 1, so it cannot take pairs of texts.")

    def tokenizer(self) -> Tokenizer:
        if not self.vocabulary:
            raise UserError(f"{self.name}: has no {locations.VOCAB_FILE} beside it. Pass --vocab_file.")
        return Tokenizer(self.vocabulary, self.settings.lower_cases(self.vocabulary))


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

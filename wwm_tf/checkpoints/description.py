"""What a model folder says of itself beside the weights. Needs no TensorFlow."""

import contextlib
import dataclasses
import os
from typing import Any

from wwm_tf.checkpoints import lexicon_files, locations, settings, vocabulary_check
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling.config import EXTENSION_KEYS, BertConfig
from wwm_tf.modeling.head_configs import LEXICON_ENCODERS
from wwm_tf.text.lexicon import Lexicon
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.variant_tokenizer import VariantTokenizer
from wwm_tf.text.vocabulary import Vocabulary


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
        own_config_file = locations.config_in(weights.folder, weights.is_pytorch) if weights else None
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
        sizes = read_extension_sizes(extension_config_file) if extension_config_file else {}
        if sizes and not config.is_extended:
            config = config.extended(sizes | {"has_exbert_quirks": True})
        # When an extension is made here, the vocabulary decides how many tokens it adds.
        elif config.extended(sizes | {"added_vocab_size": config.added_vocab_size}) != config:
            raise UserError(f"{name}: has an extension of other sizes. Leave --extension_config_file out.")

        if vocab_file:
            vocab_file = locations.find_vocabulary(vocab_file)
        elif weights:
            vocab_file = locations.vocabulary_in(weights.folder)
        stored, vocabulary = settings.read(
            weights.folder if weights else None, vocab_file, config.max_position_embeddings
        )
        if weights and vocabulary and vocab_file:
            vocabulary_check.check_whole(vocabulary, vocab_file, config.vocab_size, weights.folder)
        if not (weights and stored.lexicon):
            return cls(name, config, vocabulary, stored)
        if stored.lexicon.encoder not in LEXICON_ENCODERS:
            raise UserError(f"{name}: has a lexicon encoder that this wwm_tf does not know. Upgrade wwm_tf.")
        return cls(name, config, vocabulary, stored, lexicon_files.read(weights.folder, stored.lexicon.digest))

    def write(self, folder: str) -> None:
        """In Google's layout. The settings go first: they mark the folder as one of ours."""
        self.settings.write(folder, self.vocabulary)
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


def open_vocabulary(vocab_file: str) -> tuple[Vocabulary, Settings, BertConfig | None]:
    """Returns a vocabulary for use on a corpus, and the settings and config of the model that it lies with.

    A file that is not called vocab.txt or tokenizer.json is not that model's, and takes only its lower-casing.
    """
    folder, config = os.path.dirname(vocab_file), None
    if not settings.is_part_of_model(vocab_file):
        return Vocabulary.read(vocab_file), Settings.read(folder), None
    with contextlib.suppress(UserError):  # The folder may hold any config.json.
        if path := locations.config_in(folder, prefers_transformers=False):
            config = _read_config(path, None)
    stored, vocabulary = settings.read(folder, vocab_file, BertConfig.max_position_embeddings)
    assert vocabulary
    if config and locations.weights_in(folder):
        vocabulary_check.check_whole(vocabulary, vocab_file, config.vocab_size, folder)
    return vocabulary.with_rules(matches_special_tokens=False), stored, config


def read_extension_sizes(path: str) -> dict[str, Any]:
    values = files.read_json(path)
    if missing := [key for key in EXTENSION_KEYS.values() if type(values.get(key)) is not int or values[key] < 0]:
        raise UserError(f"{path}: an extension's config needs a whole number as {missing[0]}.")
    return {ours: values[theirs] for ours, theirs in EXTENSION_KEYS.items()}


def _read_config(path: str, gelu_form: str | None) -> BertConfig:
    locations.check_downloaded(path)
    values = files.read_json(path)
    try:
        return BertConfig.from_dict(values, gelu_form)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None

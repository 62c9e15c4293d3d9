"""Reads and writes all of a model except its weights: the config, the vocabulary and the settings."""

import contextlib
import dataclasses
import math
import os
from typing import Any

from wwm_tf.checkpoints import locations, settings
from wwm_tf.checkpoints.options import ModelFiles, TextOptions
from wwm_tf.checkpoints.provenance import Provenance
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.variant import Variant, among, variant_types
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import UNK, Vocabulary

_CHINESE_SIZE = 21_128
_RELEASED_SIZES = (_CHINESE_SIZE, 28_996, 30_522, 105_879, 119_547)  # Google's models have no spare embedding rows.
_MAX_SPARE_ROWS = 1024  # A table may be padded to a round size, as ERNIE 1.0's is from 17,964 to 18,000.


@dataclasses.dataclass(frozen=True)
class Description:
    name: str  # What to call the model in a message.
    config: BertConfig
    vocabulary: Vocabulary | None
    settings: Settings
    head_data: Any = None  # What the head needs besides its weights, such as a tagger's lexicon.
    provenance: Provenance = dataclasses.field(default_factory=Provenance, compare=False)

    def __post_init__(self) -> None:
        if self.vocabulary and (needed := self.vocabulary.largest_id + 1) > self.config.total_vocab_size:
            raise UserError(
                f"{self.name}: the vocabulary has {needed} entries, but vocab_size is {self.config.total_vocab_size}. "
                "Only exBERT adds entries: see --recipe=exbert and --extension_config_file."
            )

    @classmethod
    def read(cls, name: str, weights: locations.WeightsPath | None, named: ModelFiles | None = None) -> "Description":
        """Reads the files in the folder of the weights, except those that `named` replaces."""
        config_file, vocab_file = (named.bert_config_file, named.vocab_file) if named else (None, None)
        own_config_file = locations.config_in(weights.folder, weights.is_pytorch) if weights else None
        if not (config_file := config_file or own_config_file):
            raise UserError(f"{name}: has no {locations.GOOGLE_CONFIG_FILE} beside it. Pass --bert_config_file.")
        # Where a config says only "gelu", the weights keep the form that they came with.
        gelu_form = ("erf" if weights.is_pytorch else "tanh") if weights else None
        variants: tuple[Variant, ...] = ()  # Likewise, a plain config does not undo a variant.
        if own_config_file and own_config_file != config_file:
            with contextlib.suppress(UserError):  # It may be the broken one that the flag replaces.
                own = _read_config(own_config_file, gelu_form)
                gelu_form, variants = own.gelu_form, own.variants
        config = _read_config(config_file, gelu_form).with_variants(*variants)
        chosen = (among(config.variants, kind).with_options(named, name) for kind in variant_types(True))
        config, folder = config.with_variants(*chosen), weights.folder if weights else None
        if vocab_file:
            vocab_file = locations.find_vocabulary(vocab_file)
        elif weights:
            vocab_file = locations.vocabulary_in(weights.folder)
        stored, vocabulary = settings.read(folder, vocab_file, config.max_position_embeddings)
        if weights and vocabulary and vocab_file:
            _check_no_lines_lost(vocabulary, vocab_file, config.vocab_size, weights.folder)
        head_data = stored.head.read_data(weights.folder) if weights and stored.head else None
        return cls(name, config, vocabulary, stored, head_data)

    def write(self, folder: str) -> None:
        """Writes the files in Google's layout. The settings go first, because they mark the folder as ours."""
        self.settings.write(folder, self.vocabulary)
        staging.write_json(os.path.join(folder, locations.GOOGLE_CONFIG_FILE), self.config.to_dict())
        if self.vocabulary:
            self.vocabulary.write(os.path.join(folder, locations.VOCAB_FILE))
        if self.settings.head:
            self.settings.head.write_data(folder, self.head_data)

    def with_settings(self, **changes: Any) -> "Description":
        return dataclasses.replace(self, settings=dataclasses.replace(self.settings, **changes))

    def with_text_options(self, options: TextOptions) -> "Description":
        """Returns the model as it reads text under these options."""
        variants = (self.variant(kind).with_options(options, self.name) for kind in variant_types(False))
        lower_cases = self.lower_cases if options.do_lower_case is None else options.do_lower_case
        return self.with_settings(variants=tuple(filter(None, variants)), do_lower_case=lower_cases)

    def with_variant(self, changed: Variant) -> "Description":
        """Returns the model with this variant added, or in place of the one of its kind."""
        if changed.changes_encoder:
            return dataclasses.replace(self, config=self.config.with_variants(changed))
        variants = (among([changed, *self.settings.variants], kind) for kind in variant_types(False))
        return self.with_settings(variants=tuple(filter(None, variants)))

    def variant[Kind: Variant](self, kind: type[Kind]) -> Kind:
        return among([*self.config.variants, *self.settings.variants], kind)

    @property
    def variants(self) -> list[Variant]:
        return list(filter(None, map(self.variant, variant_types())))

    def length_for(self, usual_length: int) -> int:
        """Returns the default --max_seq_length, given the one that plain BERT would have."""
        factor = math.prod(variant.length_factor for variant in self.variants)
        return min(usual_length * factor, self.config.max_position_embeddings)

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
    def inserted_ids(self) -> list[int]:
        """The ids of the tokens that stand for no text."""
        return [token for variant in self.settings.variants for token in variant.inserted_ids(self.known_vocabulary)]

    @property
    def input_features(self) -> list[str]:
        """The names of the encoder's inputs. Each input is int32, [batch, length]."""
        added = [name for variant in self.variants for name in variant.input_features]
        return ["input_ids", "input_mask", "segment_ids", *added]

    def tokenizer(self, may_join_words: bool = True) -> Tokenizer:
        vocabulary, lower_cases = self.known_vocabulary, self.lower_cases
        annotators = (variant.annotator(vocabulary, lower_cases, may_join_words) for variant in self.variants)
        return Tokenizer(vocabulary, lower_cases, annotators)


def open_vocabulary(vocab_file: str) -> tuple[Vocabulary, Settings, BertConfig | None]:
    """Returns a vocabulary for use on a corpus, and the settings and config of the model in its folder.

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
        _check_no_lines_lost(vocabulary, vocab_file, config.vocab_size, folder)
    return vocabulary.with_rules(matches_special_tokens=False), stored, config


def _read_config(path: str, gelu_form: str | None) -> BertConfig:
    locations.check_downloaded(path)
    values = files.read_json(path)
    try:
        return BertConfig.from_dict(values, gelu_form)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _check_no_lines_lost(vocabulary: Vocabulary, path: str, rows: int, folder: str) -> None:
    """Refuses a vocab.txt that has lost lines. The embedding table, of this many `rows`, may also have spare ones."""
    size, is_own = vocabulary.largest_id + 1, locations.is_own(folder)
    if size >= rows or path.endswith(".json"):
        return
    if is_own and "vocab_digest" in locations.optional_json(folder, locations.SETTINGS_FILE):
        return  # The digest has been compared.
    is_released = vocabulary.ids[UNK] == 100 and rows in _RELEASED_SIZES
    # In the Chinese vocabulary, line 344 looks blank. Without it, 一 and all later tokens move up.
    is_chinese = vocabulary.ids.get("<S>") == 104 and rows >= _CHINESE_SIZE
    is_shifted = is_chinese and (size < _CHINESE_SIZE or vocabulary.ids.get("一") == 670)
    if is_released or is_shifted or (rows - size > max(_MAX_SPARE_ROWS, rows // 20) and not is_own):
        raise UserError(
            f"{path}: has {size:,} entries, but the model has {rows:,}. The file was cut short, or has lost lines "
            "that look blank, which changes the ids. Get the original file again. If the model was really trained "
            f"with this file, add unused entries until it has {rows:,} lines."
        )

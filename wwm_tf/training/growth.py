"""Turns a plain BERT into a ChineseBERT or an exBERT, without spoiling what it knows."""

import dataclasses
import logging
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import glyphs, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import GLYPH_SIZE
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary

_WORDS, _OUTPUT_BIAS = "bert/embeddings/word_embeddings", "cls/predictions/output_bias"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class GlyphGrowth:
    glyph_files: list[str]
    parts = names.CHINESEBERT_PARTS

    def describe(self, plain: Description) -> Description:
        config = dataclasses.replace(plain.config, glyph_size=GLYPH_SIZE)
        return dataclasses.replace(plain, config=config)

    def fill(self, variables: Mapping[str, tf.Variable], description: Description, is_pretrained: bool) -> None:
        """Sets those of the new weights that are not to be random."""
        if not self.glyph_files:
            raise UserError("A new ChineseBERT needs --glyph_files: three fonts, or the three released .npy files.")
        table, fusion = variables[names.GLYPHS], variables["bert/embeddings/map_fc/kernel"]
        table.assign(glyphs.read(self.glyph_files, description.known_vocabulary, table.shape[0]))
        if is_pretrained:  # The character's embedding passes through, so the states are BERT's.
            fusion.assign(tf.eye(*fusion.shape))


@dataclasses.dataclass(frozen=True)
class ExtensionGrowth:
    sizes: Mapping[str, int]
    vocabulary: Vocabulary | None  # The base's, followed by the added entries.
    parts = names.EXBERT_PARTS

    def describe(self, plain: Description) -> Description:
        vocabulary, base_size = self.vocabulary or plain.known_vocabulary, plain.config.vocab_size
        if (
            plain.vocabulary
            and Vocabulary(vocabulary.entries[:base_size], vocabulary.rules).digest != plain.vocabulary.digest
        ):
            raise UserError(
                f"The vocabulary does not begin with the {base_size:,} entries of {plain.name}. "
                "Make it with wwm-tf extend_vocab."
            )
        if plain.vocabulary:
            vocabulary = Vocabulary(vocabulary.entries, plain.vocabulary.rules)
        sizes = {**self.sizes, "added_vocab_size": max(vocabulary.largest_id + 1 - base_size, 0)}
        config = plain.config.extended(sizes)
        if not config.is_extended:
            raise UserError("--extension_config_file: with no module and no added words, there is nothing to extend.")
        return dataclasses.replace(plain, config=config, vocabulary=vocabulary)

    def fill(self, variables: Mapping[str, tf.Variable], description: Description, is_pretrained: bool) -> None:
        """An added word starts as the mean of the tokens that it replaces."""
        config = description.config
        _log.info(f"Adding {config.added_vocab_size:,} tokens, and a module {config.extension_hidden_size} wide.")
        if not (is_pretrained and config.added_vocab_size):
            return
        entries = description.known_vocabulary.entries[: config.total_vocab_size]
        base = Tokenizer(
            Vocabulary(entries[: config.vocab_size], description.known_vocabulary.rules), description.lower_cases
        )
        pieces = list(base.tokenize_each(entry.removeprefix("##") for entry in entries[config.vocab_size :]))
        for name in (_WORDS, _OUTPUT_BIAS):
            known, added = variables[name].numpy(), variables[f"{name}_ADD"]
            rows = zip(pieces, added.numpy(), strict=True)
            added.assign(np.array([known[tokens.ids].mean(axis=0) if len(tokens) else row for tokens, row in rows]))


Growth = GlyphGrowth | ExtensionGrowth

"""Starts a ChineseBERT from a plain BERT, or from random weights."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.pretraining.start import TrainingHooks, plain_starting_point
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.variants.chinesebert import glyphs
from wwm_tf.variants.chinesebert.layout import GLYPH_SIZE, GLYPHS
from wwm_tf.variants.chinesebert.options import RECIPES
from wwm_tf.variants.chinesebert.variant import ChineseBert


class ChineseBertTraining(TrainingHooks):
    def starting_point(self, options: Any, folder: OutputFolder, records: RecordSet) -> StartingPoint | None:
        if options.recipe not in RECIPES:
            return None
        start = plain_starting_point(options, folder, records)
        if not start.description.variant(ChineseBert):
            return start.with_addition(_NewGlyphs(files.split_list(options.glyph_files or "")))
        if options.glyph_files and start.fingerprint and not start.is_from_output_dir:
            raise UserError(f"--glyph_files has no effect: {start.name} has glyphs already. Leave the flag out.")
        return start


HOOKS = ChineseBertTraining()


@dataclasses.dataclass(frozen=True)
class _NewGlyphs:
    glyph_files: list[str]
    tensor_names = re.compile("^bert/embeddings/(pinyin_|glyph_|map_fc)")

    def describe(self, plain: Description) -> Description:
        return plain.with_variant(ChineseBert(GLYPH_SIZE))

    def fill(self, variables: Mapping[str, tf.Variable], description: Description, is_pretrained: bool) -> None:
        if not self.glyph_files:
            raise UserError("A new ChineseBERT needs --glyph_files: three fonts, or the three released .npy files.")
        table, fusion = variables[GLYPHS], variables["bert/embeddings/map_fc/kernel"]
        table.assign(glyphs.read(self.glyph_files, description.known_vocabulary, table.shape[0]))
        if is_pretrained:  # Only the character's embedding passes at first, so the hidden states are BERT's.
            fusion.assign(tf.eye(*fusion.shape))

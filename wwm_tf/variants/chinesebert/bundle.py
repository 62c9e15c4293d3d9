"""Reads and writes the config/ folder that a released ChineseBERT has beside its weights."""

import json
import os
from collections.abc import Mapping

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.text import pinyin
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.chinesebert.layout import GLYPH_FONTS, GLYPH_PIXELS, GLYPHS, PINYIN_FILES, PINYIN_FOLDER, SPELLINGS


def read_spellings(folder: str) -> np.ndarray:
    """Returns the table of pinyin spellings. The fonts are not read, because the weights hold the trained glyphs."""
    # A zip's files are unpacked side by side.
    place = folder if files.exists(os.path.join(folder, PINYIN_FILES[0])) else os.path.join(folder, PINYIN_FOLDER)
    symbols, listed = (files.read_json(os.path.join(place, name)) for name in PINYIN_FILES)
    try:
        table = pinyin.spellings(listed, symbols["char2idx"])
        if np.isin(table, range(len(pinyin.SYMBOLS))).all():
            return table
    except (KeyError, TypeError, ValueError):
        pass
    raise UserError(f"{place}: {' and '.join(PINYIN_FILES)} are not ChineseBERT's tables of pinyin.")


def write(folder: str, tensors: Mapping[str, np.ndarray], vocabulary: Vocabulary) -> None:
    os.mkdir(place := os.path.join(folder, PINYIN_FOLDER))
    spelled = tensors[SPELLINGS].astype(int).tolist()
    # A syllable that no character has is listed only if it differs from its plain spelling.
    odd = np.flatnonzero((tensors[SPELLINGS] != pinyin.spellings({})).any(axis=1)).tolist()
    tables = (
        {"idx2char": list(pinyin.SYMBOLS), "char2idx": {symbol: index for index, symbol in enumerate(pinyin.SYMBOLS)}},
        {pinyin.SYLLABLES[number]: spelled[number] for number in sorted({*pinyin.known_syllables(), *odd})},
        {index: [spelled[number]] for index, number in enumerate(pinyin.first_readings(vocabulary))},
    )
    for name, table in zip((*PINYIN_FILES, "id2pinyin.json"), tables, strict=True):
        staging.write(os.path.join(place, name), json.dumps(table))
    glyphs = tensors[GLYPHS].reshape(-1, GLYPH_FONTS, GLYPH_PIXELS, GLYPH_PIXELS)
    for font in range(GLYPH_FONTS):
        np.save(os.path.join(place, f"font_{font + 1}.npy"), glyphs[:, font])

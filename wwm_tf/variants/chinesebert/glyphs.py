"""Makes the glyph images of a vocabulary's characters, from the released .npy files or from fonts."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.text import characters
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.chinesebert.layout import GLYPH_FONTS, GLYPH_PIXELS

# With this standard deviation, a new glyph_map's outputs match BERT's word embeddings. Raw pixels would dominate.
_DEVIATION = 0.05
_SIMPLIFIED_FACE = re.compile(r"\b(SC|CN|GB)\b")

_log = logging.getLogger(__name__)


def read(paths: Sequence[str], vocabulary: Vocabulary, rows: int) -> np.ndarray:
    """Returns the glyph table, [rows, fonts * 24 * 24], font by font. A token without an image has zeros."""
    if len(paths) != GLYPH_FONTS:
        raise UserError(f"--glyph_files takes {GLYPH_FONTS} fonts or .npy files, not {len(paths)}.")
    tokens = [vocabulary.token(index).removeprefix("##") for index in range(rows)]
    fonts = []
    for path in paths:
        pixels = (_loaded(path, rows) if path.lower().endswith(".npy") else _rendered(path, tokens)).reshape(rows, -1)
        is_drawn = pixels.any(axis=1)
        centered = pixels[is_drawn] - pixels[is_drawn].mean(axis=0) if is_drawn.any() else pixels[:0]
        if not centered.any():
            raise UserError(f"{path}: has no images of the vocabulary's characters.")
        pixels[is_drawn] = centered * (_DEVIATION / centered.std())
        fonts.append(pixels)
    return np.concatenate(fonts, axis=1)


def _loaded(path: str, rows: int) -> np.ndarray:
    shape = (rows, GLYPH_PIXELS, GLYPH_PIXELS)
    try:
        with files.local_copy(path) as local:
            pixels = np.lib.format.open_memmap(local, "r")  # It never unpickles, and reads only the header.
            if pixels.shape != shape:
                raise UserError(f"{path}: has shape {list(pixels.shape)}, but this vocabulary needs {list(shape)}.")
            return np.array(pixels, np.float32)
    except ValueError as error:
        raise UserError(f"{path}: cut short, or not an array of pixels ({first_line(error)}).") from None


def _rendered(path: str, tokens: list[str]) -> np.ndarray:
    from fontTools import ttLib
    from PIL import Image, ImageDraw, ImageFont

    with files.open_binary(path) as stream:
        is_collection = stream.read(4) == b"ttcf"
    try:
        with files.local_copy(path) as local:
            faces = ttLib.TTCollection(local, lazy=True).fonts if is_collection else [ttLib.TTFont(local, lazy=True)]
            # A collection's first face is often the Japanese one.
            names = [face["name"].getBestFullName() or "" for face in faces]
            index = next((index for index, name in enumerate(names) if _SIMPLIFIED_FACE.search(name)), 0)
            known, font = faces[index].getBestCmap() or {}, ImageFont.truetype(local, GLYPH_PIXELS, index)
    except Exception as error:  # A damaged table can raise nearly anything.
        raise UserError(f"{path}: not a TrueType or OpenType font ({first_line(error)}).") from None

    singles = {token for token in tokens if len(token) == 1}
    pictures = {}
    for character in singles:
        if ord(character) in known:
            pictures[character] = image = Image.new("L", (GLYPH_PIXELS, GLYPH_PIXELS))
            left, top, right, bottom = font.getbbox(character)
            corner = ((GLYPH_PIXELS - left - right) // 2, (GLYPH_PIXELS - top - bottom) // 2)
            ImageDraw.Draw(image).text(corner, character, 255, font)
    chinese = set(filter(characters.is_ideograph, singles))
    _log.info(
        f"{names[index] or path} lacks {len(singles - pictures.keys()):,} of the vocabulary's {len(singles):,} "
        f"characters, and {len(chinese - pictures.keys()):,} of its {len(chinese):,} Chinese ones."
    )
    blank = Image.new("L", (GLYPH_PIXELS, GLYPH_PIXELS))
    return np.array([np.asarray(pictures.get(token, blank)) for token in tokens], np.float32)

"""Chinese word segmenters. Words only group tokens for masking; they never change the tokens."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import hub
from wwm_tf.text import characters

# Cuts a text into words. It may drop spaces, even inside a word, but must keep every other character's place.
Segmenter = Callable[[str], list[str]]

PUBLISHED_LTP_MODEL = "LTP/legacy"
_LTP_MODEL_FILE, _LTP_TAGGER_FILE = "cws_model.bin", "pos_model.bin"
_spaces = characters.CharacterTable(str.isspace)


def word_starts(text: str, segmenter: Segmenter) -> np.ndarray:
    """The offset of each word's first character."""
    visible = characters.VisibleText.of(text)
    return starts_of(segmenter(visible.text), visible)


def starts_of(words: list[str], visible: characters.VisibleText) -> np.ndarray:
    """Where in the original text each of the words begins that `visible` was cut into."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    # The n-th character of the words that is no space is the n-th such character of the text.
    is_printed = _spaces(characters.to_codes("".join(words))) == 0
    printed_offsets = visible.offsets[_spaces(visible.codes) == 0]
    if is_printed.sum() != len(printed_offsets):
        raise UserError(f"The segmenter added or lost characters in the text that starts {visible.text[:20]!r}.")
    printed_before = (np.cumsum(is_printed) - is_printed)[starts]
    return np.append(printed_offsets, visible.offsets[-1:] + 1)[printed_before]


def load(name: str, ltp_model_file: str | None = None) -> Segmenter:
    """`name` is jieba, ltp or whitespace."""
    if name == "whitespace":
        return str.split
    if name == "ltp":
        assert ltp_model_file is not None
        cut = _load_ltp(ltp_model_file)
    else:
        import rjieba

        cut = rjieba.cut
    return lambda text: cut(simplified(text))


def load_tagger(name: str, ltp_model: str) -> Callable[[str], list[tuple[str, str]]]:
    """Cuts a text like `load`, and gives each word with the segmenter's own tag for its part of speech."""
    if name == "jieba":
        import rjieba

        return lambda text: rjieba.tag(simplified(text))
    cut = load(name, find_ltp_model(ltp_model))
    folder = os.path.dirname(ltp_model) or "." if os.path.isfile(ltp_model) else ltp_model
    model = _open_ltp("POSModel", find_ltp_model(folder, _LTP_TAGGER_FILE))

    def tag(text: str) -> list[tuple[str, str]]:
        lines = filter(None, map(cut, text.split("\n")))
        return [pair for words in lines for pair in zip(words, model.predict(words), strict=True)]

    return tag


def simplified(text: str) -> str:
    """A copy of the same length in the script that the segmenters' dictionaries know."""
    return characters.from_codes(_simplified_codes()(characters.to_codes(text)))


@functools.cache
def _simplified_codes() -> characters.CharacterTable:
    import opencc

    convert = opencc.OpenCC("t2s").convert

    def simplify(character: str) -> int:
        if "\ud800" <= character <= "\udfff":  # Half a surrogate pair cannot be handed to a library.
            return ord("?")
        converted = convert(character) if characters.is_ideograph(character) else character
        return ord(converted if len(converted) == 1 else character)

    return characters.CharacterTable(simplify)


def find_ltp_model(name: str, file: str = _LTP_MODEL_FILE) -> str:
    """The segmenter's file, from a path to it, a folder that holds it, or a name on the hub."""
    _ltp_models()  # Before any download.
    if not os.path.exists(name):
        name = hub.download(name, required=[[file]])
    path = os.path.join(name, file) if os.path.isdir(name) else name
    if not os.path.isfile(path):
        raise UserError(f"{name}: holds no {file}. --ltp_model takes one of LTP's legacy models.")
    return path


def _ltp_models() -> Any:
    try:
        from ltp_extension import perceptron
    except ImportError:
        raise UserError("--segmenter=ltp needs LTP: pip install ltp-extension (the [ltp] extra).") from None
    return perceptron


def _open_ltp(kind: str, path: str) -> Any:
    model_class = getattr(_ltp_models(), kind)
    try:
        return model_class(path)
    except Exception as error:  # The library raises no narrower kind.
        purpose = "segmentation" if kind == "CWSModel" else "part-of-speech"
        raise UserError(f"{path}: not an LTP {purpose} model ({first_line(error)}).") from None


def _load_ltp(path: str) -> Segmenter:
    model = _open_ltp("CWSModel", path)
    return lambda text: [word for line in text.split("\n") if line.strip() for word in model.predict(line)]

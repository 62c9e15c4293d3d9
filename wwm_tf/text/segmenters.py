"""Chinese word segmenters. Words only group tokens for masking; they never change the tokens."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import hub
from wwm_tf.text import characters

# A segmenter cuts a text into words. It may drop spaces, even inside a word, but must keep all other characters.
Segmenter = Callable[[str], list[str]]

PUBLISHED_LTP_MODEL = "LTP/legacy"
_LTP_MODEL_FILE, _LTP_TAGGER_FILE = "cws_model.bin", "pos_model.bin"
_spaces = characters.CharacterTable(str.isspace)


def word_starts(text: str, segmenter: Segmenter) -> np.ndarray:
    """Returns the offset of each word's first character."""
    visible = characters.VisibleText.of(text)
    return starts_of(segmenter(visible.text), visible)


def starts_of(words: list[str], visible: characters.VisibleText) -> np.ndarray:
    """Returns the offsets in the original text of the `words` that `visible` was cut into."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    # The n-th character of the words that is not a space is the n-th such character of the text.
    is_printed = _spaces(characters.to_codes("".join(words))) == 0
    printed_offsets = visible.offsets[_spaces(visible.codes) == 0]
    if is_printed.sum() != len(printed_offsets):
        raise UserError(f"The segmenter added or lost characters in the text that starts {visible.text[:20]!r}.")
    printed_before = (np.cumsum(is_printed) - is_printed)[starts]
    return np.append(printed_offsets, visible.offsets[-1:] + 1)[printed_before]


def load(name: str, ltp_model_file: str | None = None) -> Segmenter:
    """Returns the segmenter called jieba, ltp or whitespace."""
    if name == "whitespace":
        return str.split
    if name == "jieba":
        import rjieba

        return lambda text: rjieba.cut(simplified(text))
    assert ltp_model_file is not None
    model = _open_ltp("CWSModel", ltp_model_file)
    return lambda text: [word for line in simplified(text).split("\n") if line.strip() for word in model.predict(line)]


def load_tagger(name: str, ltp_model: str) -> Callable[[str], list[tuple[str, str]]]:
    """Returns a function that cuts a text into words, each with the segmenter's own part-of-speech tag."""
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
    """Returns a copy of the same length in simplified characters, which the segmenters' dictionaries use."""
    return characters.from_codes(_simplified_codes(characters.to_codes(text)))


@characters.CharacterTable
def _simplified_codes(character: str) -> int:
    converted = _converter()(character) if characters.is_ideograph(character) else characters.encodable(character)
    return ord(converted if len(converted) == 1 else character)


@functools.cache
def _converter() -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC("t2s").convert


def find_ltp_model(name: str, file: str = _LTP_MODEL_FILE) -> str:
    """Returns the path of an LTP model. It takes that file, a folder that holds it, or a name on the hub."""
    _ltp_models()  # A missing package is reported before any download.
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

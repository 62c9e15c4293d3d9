"""Reads the corpus that exBERT's data_preprocess.py pickles: [positives, negatives]."""

import pickle
import re
from collections.abc import Iterator
from typing import Any

from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files

MAX_BYTES = 4 << 30  # A pickle can only be read whole.
_SEPARATORS = re.compile(r"\[CLS\]|\[SEP\]|[\r\n]")


class _PlainUnpickler(pickle.Unpickler):
    """Refuses every class and function, so that the pickle cannot run code. Lists and strings need none."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and code is never loaded from a file")


def read_pairs(path: str) -> Iterator[list[str]]:
    """Yields both texts of each positive pair. The negative pairs repeat them, and data creation draws its own."""
    if files.size(path) > MAX_BYTES:
        raise UserError(f"{path}: over the limit of {MAX_BYTES >> 30} GB for a pickle. Pass the text files instead.")
    with files.open_binary(path) as stream:
        try:
            content = _PlainUnpickler(stream).load()
        except Exception as error:  # Unpickling can raise nearly anything.
            raise UserError(f"{path}: cut short, damaged, or not a pickle of texts ({first_line(error)}).") from None
    match content:
        case [list(positives), list()] if all(isinstance(pair, str) for pair in positives):
            return ([*filter(None, map(str.strip, _SEPARATORS.split(pair)))] for pair in positives)
    raise UserError(f"{path}: does not hold exBERT's [positives, negatives], two lists of texts.")

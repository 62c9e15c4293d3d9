"""Reads the corpus that exBERT's data_preprocess.py pickles: [positives, negatives]."""

import pickle
import re
from collections.abc import Iterator
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.io import files

MAX_BYTES = 4 << 30  # A pickle can only be read whole.
_SEPARATORS = re.compile(r"\[CLS\]|\[SEP\]|[\r\n]")


class _PlainUnpickler(pickle.Unpickler):
    """Lists and strings need no class, and without one a pickle can call nothing."""

    def find_class(self, module: str, name: str) -> Any:
        raise UserError(f"asks for {module}.{name}, and code is never loaded from a file")


def read_pairs(path: str) -> Iterator[list[str]]:
    """The halves of each true pair. The false pairs only repeat their text, and data creation draws its own."""
    if files.size(path) > MAX_BYTES:
        raise UserError(f"{path}: over the limit of {MAX_BYTES >> 30} GB for a pickle. Give the text itself.")
    with files.open_binary(path) as stream:
        try:
            content = _PlainUnpickler(stream).load()
        except UserError as error:
            raise UserError(f"{path}: {error}.") from None
        except Exception:  # Unpickling can raise nearly anything.
            raise UserError(f"{path}: cut short, damaged, or not a pickle.") from None
    match content:
        case [list(positives), list()] if all(isinstance(pair, str) for pair in positives):
            return ([*filter(None, map(str.strip, _SEPARATORS.split(pair)))] for pair in positives)
    raise UserError(f"{path}: does not hold exBERT's [positives, negatives], two lists of texts.")

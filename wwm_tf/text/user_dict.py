"""The user's own words, which are found in a text however the segmenter cuts it."""

import base64
import dataclasses
import functools
import sys
import zlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from wwm_tf.errors import UserError

if TYPE_CHECKING:
    import numpy as np

MAX_WORDS, MAX_BYTES = 3_000_000, 48 << 20  # The bytes are those of the words in UTF-8, with a newline after each.


@dataclasses.dataclass(frozen=True, repr=False)
class UserDict:
    """Holds the words as one compressed string, which is small enough for a metadata file and quick to compare."""

    packed: str  # The words, one on each line, as UTF-8, zlib and Base64.

    def __post_init__(self) -> None:
        object.__setattr__(self, "packed", sys.intern(self.packed))  # All the shards of some records share one copy.

    def __repr__(self) -> str:
        return f"<list {zlib.crc32(self.packed.encode()):08x}>"

    @classmethod
    def of(cls, words: Iterable[str], origin: str = "The list") -> "UserDict":
        """Leaves out single characters. They are always whole, and would only break the words that they are in."""
        if not (kept := sorted({word for word in words if len(word) > 1})):
            raise UserError(f"{origin}: holds no word of two or more characters.")
        if len(kept) > MAX_WORDS or len(content := "\n".join(kept).encode(errors="replace")) >= MAX_BYTES:
            raise UserError(f"{origin}: over the limit of {MAX_WORDS:,} words or {MAX_BYTES >> 20} MB of words.")
        return cls(base64.b64encode(zlib.compress(content, 1)).decode())

    def words(self) -> list[str]:
        try:
            unpacker = zlib.decompressobj()
            content = unpacker.decompress(base64.b64decode(self.packed), MAX_BYTES)
            if unpacker.eof:
                return content.decode().split("\n")
        except (ValueError, zlib.error):
            pass
        raise UserError("The user_dict in the model's wwm_tf.json is damaged. Restore that file.")

    def find(self, text: str) -> "np.ndarray":
        """Returns the leftmost longest matches as [matches, 3]: each word's index, and its half-open span."""
        return _finder(self)(text)


@functools.lru_cache(maxsize=2)
def _finder(user_dict: UserDict) -> "Callable[[str], np.ndarray]":
    from wwm_tf.text.word_finder import WordFinder  # The command line imports this module, and must not load NumPy.

    return WordFinder(user_dict.words())

"""A WordPiece vocabulary."""

import dataclasses
import functools
import hashlib
import re

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging

PAD, UNK, CLS, SEP, MASK = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
_RESERVED = re.compile(r"\[\w+\]|<\w+>")  # Those five, [unused7], and the released vocabulary's <S> and <T>.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    entries: tuple[str, ...]  # As in the file, so that saving gives the same file back.

    @classmethod
    def read(cls, path: str) -> "Vocabulary":
        """From a vocab.txt, or from the tokenizer.json that is all that transformers 5 saves."""
        if path.lower().endswith(".json"):
            vocabulary = cls(_entries_of_tokenizer(path))
        else:  # Not splitlines(): two entries of the released vocabulary hold U+2028.
            vocabulary = cls(tuple(files.read_text(path).removesuffix("\n").split("\n")))
        missing = [token for token in (UNK, CLS, SEP, MASK) if token not in vocabulary.ids]
        if missing:
            raise UserError(f"{path}: not a BERT vocabulary, one token a line: it lacks {', '.join(missing)}.")
        return vocabulary

    def write(self, path: str) -> None:
        staging.write(path, "\n".join(self.entries) + "\n")

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {entry.strip(): index for index, entry in enumerate(self.entries)}

    @functools.cached_property
    def largest_id(self) -> int:
        """Blank lines at the end do not count."""
        return max(index for token, index in self.ids.items() if token)

    @functools.cached_property
    def digest(self) -> str:
        """Tells vocabularies apart. Blank lines at the end shift no id, so they do not count."""
        tokens = "\n".join(entry.strip() for entry in self.entries).rstrip()
        return hashlib.sha256(tokens.encode()).hexdigest()[:16]

    @functools.cached_property
    def ordinary_ids(self) -> np.ndarray:
        """The ids that stand for text: neither reserved nor blank."""
        tokens = (entry.strip() for entry in self.entries)
        return np.flatnonzero([bool(token) and not _RESERVED.fullmatch(token) for token in tokens])

    @property
    def has_capitals(self) -> bool:
        return any(re.search("[A-Z]", self.entries[index]) for index in self.ordinary_ids)

    def token(self, index: int) -> str:
        """A model may have more rows than its vocabulary has entries."""
        return self.entries[index].strip() if index < len(self) else f"[id {index}]"


def _entries_of_tokenizer(path: str) -> tuple[str, ...]:
    content = files.read_json(path)
    try:
        tokens = {index: token for token, index in content["model"]["vocab"].items()}
        tokens |= {added["id"]: added["content"] for added in content.get("added_tokens", [])}
        # Entries that were alike once stripped leave a few gaps.
        if max(tokens) < 2 * len(tokens) and "continuing_subword_prefix" in content["model"]:
            return tuple(tokens.get(index, "") for index in range(max(tokens) + 1))
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise UserError(f"{path}: not the tokenizer.json of a BERT.")

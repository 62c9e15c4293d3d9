"""A WordPiece vocabulary, with the rules by which a text is cut into its entries."""

import dataclasses
import functools
import hashlib
import json
import re
from typing import Any

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.text.rules import CLS, MASK, PAD, SEP, SPECIAL_TOKENS, UNK, TokenizerRules

__all__ = ["CLS", "MASK", "PAD", "SEP", "UNK", "Vocabulary"]

_RESERVED = re.compile(r"\[\w+\]|<\w+>")  # Those five, [unused7], and the released vocabulary's <S> and <T>.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    entries: tuple[str, ...]  # As in the file, so that saving gives the same file back.
    rules: TokenizerRules = dataclasses.field(default_factory=TokenizerRules)

    @classmethod
    def read(cls, path: str) -> "Vocabulary":
        """Reads one file, and gives it Google's rules. A model's own rules come from `checkpoints.settings`."""
        return cls(cls.entries_in(path)).checked(path)

    @staticmethod
    def entries_in(path: str) -> tuple[str, ...]:
        """Reads a vocab.txt, or the base vocabulary in the tokenizer.json that is all that transformers 5 saves."""
        if path.lower().endswith(".json"):
            return _entries_of_tokenizer(path)
        # Not splitlines(): two entries of the released vocabulary hold U+2028.
        return tuple(files.read_text(path).removesuffix("\n").split("\n"))

    def checked(self, path: str) -> "Vocabulary":
        rules = self.rules
        needed = [rules.unk_token, rules.cls_token, rules.sep_token, rules.mask_token]
        needed += [token.content for token in rules.added_tokens]
        if missing := [token for token in needed if token not in self.ids]:
            raise UserError(f"{path}: not a BERT vocabulary, one token a line: it lacks {', '.join(missing[:4])}.")
        return self

    def with_rules(self, **changes: Any) -> "Vocabulary":
        return Vocabulary(self.entries, dataclasses.replace(self.rules, **changes))

    def write(self, path: str) -> None:
        staging.write(path, "\n".join(self.entries) + "\n")

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """[CLS] and the other four always lead to the model's special tokens, whatever it calls them."""
        ids = {entry.strip(): index for index, entry in enumerate(self.entries)}
        return ids | {SPECIAL_TOKENS[name]: ids[own] for name, own in self.rules.special_tokens.items() if own in ids}

    @functools.cached_property
    def word_piece_ids(self) -> dict[str, int]:
        """Those that WordPiece may choose from. The other entries are matched only as added tokens."""
        apart = {token.content for token in self.rules.added_tokens if not token.is_word_piece}
        return {token: index for token, index in self.ids.items() if token not in apart} if apart else self.ids

    @functools.cached_property
    def largest_id(self) -> int:
        """Blank lines at the end do not count."""
        return max(index for token, index in self.ids.items() if token)

    @functools.cached_property
    def digest(self) -> str:
        """Tells vocabularies apart. Blank lines at the end shift no id, so they do not count."""
        tokens = "\n".join(entry.strip() for entry in self.entries).rstrip()
        if essentials := self.rules.essentials:
            tokens += f"\n{json.dumps(essentials)}"
        return hashlib.sha256(tokens.encode()).hexdigest()[:16]

    @functools.cached_property
    def ordinary_ids(self) -> np.ndarray:
        """The ids that stand for text: neither reserved nor blank."""
        tokens, unread = (entry.strip() for entry in self.entries), {"", *self.rules.special_tokens.values()}
        return np.flatnonzero([token not in unread and not _RESERVED.fullmatch(token) for token in tokens])

    @property
    def has_capitals(self) -> bool:
        entries = (self.entries[index].strip() for index in self.ordinary_ids)
        return any(re.search("[A-Z]", entry) and entry in self.word_piece_ids for entry in entries)

    def token(self, index: int) -> str:
        """A model may have more rows than its vocabulary has entries."""
        return self.entries[index].strip() if index < len(self) else f"[id {index}]"


def _entries_of_tokenizer(path: str) -> tuple[str, ...]:
    content = files.read_json(path)
    try:
        tokens = {index: token for token, index in content["model"]["vocab"].items()}
        # Entries that were alike once stripped leave a few gaps.
        if max(tokens) < 2 * len(tokens) and "continuing_subword_prefix" in content["model"]:
            return tuple(tokens.get(index, "") for index in range(max(tokens) + 1))
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise UserError(f"{path}: not the tokenizer.json of a BERT.")

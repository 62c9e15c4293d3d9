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

PAD, UNK, CLS, SEP, MASK = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
SPECIAL_TOKENS = {"pad_token": PAD, "unk_token": UNK, "cls_token": CLS, "sep_token": SEP, "mask_token": MASK}
_RESERVED = re.compile(r"\[\w+\]|<\w+>")  # It matches the special tokens, [unused7], <S> and <T>.


@dataclasses.dataclass(frozen=True)
class AddedToken:
    """A string that becomes one token wherever it occurs, before the text is cut into words."""

    content: str
    is_normalized: bool = True  # Whether it is looked for after lower-casing and accent stripping.
    is_single_word: bool = False  # Whether it matches only where no letter or digit touches it.
    is_word_piece: bool = False  # Whether it is in the base vocabulary, so that WordPiece can produce it too.
    is_matched: bool = True  # False for a special token that the tokenizer is set to read as ordinary text.


@dataclasses.dataclass(frozen=True)
class TokenizerRules:
    """The settings of a tokenizer, other than its entries and lower-casing. The defaults are Google's."""

    splits_chinese: bool = True  # Whether each Chinese character is a word by itself.
    strips_accents: bool | None = None  # None strips them when the text is lower-cased.
    added_tokens: tuple[AddedToken, ...] = ()
    pad_token: str = PAD
    unk_token: str = UNK
    cls_token: str = CLS
    sep_token: str = SEP
    mask_token: str = MASK

    max_word_characters: int = 200  # A longer word is one [UNK].
    # transformers drops private-use characters, never writes a final sigma, and does not count U+2B820 to
    # U+2B91F as Chinese characters.
    follows_transformers: bool = False
    matches_special_tokens: bool = False  # Whether "[SEP]" in a text is the token, and not five characters.
    marks_second_text: bool = True  # Whether the second text of a pair has segment id 1.
    truncates_left: bool = False  # Whether a long text loses its beginning, and not its end.

    @property
    def special_tokens(self) -> dict[str, str]:
        """Maps names such as "cls_token" to this tokenizer's strings for them."""
        return {name: getattr(self, name) for name in SPECIAL_TOKENS}

    @property
    def essentials(self) -> tuple[object, ...]:
        """The settings that change the ids of ordinary text in a corpus. It is empty for the defaults."""
        added = [dataclasses.astuple(token) for token in self.added_tokens]
        chosen = (self.splits_chinese, self.strips_accents, *self.special_tokens.values(), *added)
        return () if chosen == (True, None, *SPECIAL_TOKENS.values()) else chosen


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    entries: tuple[str, ...]  # They are kept as in the file, so that saving gives the same file back.
    rules: TokenizerRules = dataclasses.field(default_factory=TokenizerRules)

    @classmethod
    def read(cls, path: str) -> "Vocabulary":
        """Reads one file, and gives it Google's rules. A model's own rules come from `checkpoints.settings`."""
        return cls(cls.entries_in(path)).checked(path)

    @staticmethod
    def entries_in(path: str) -> tuple[str, ...]:
        """Reads a vocab.txt, or the base vocabulary in a tokenizer.json. transformers 5 saves only the latter."""
        if path.lower().endswith(".json"):
            return _entries_of_tokenizer(path)
        # splitlines() would also split at U+2028, which two entries of the released vocabulary hold.
        return tuple(files.read_text(path).removesuffix("\n").split("\n"))

    def checked(self, path: str) -> "Vocabulary":
        """Returns this vocabulary if it has all the special and added tokens. `path` names it in the error."""
        rules = self.rules
        needed = [rules.unk_token, rules.cls_token, rules.sep_token, rules.mask_token]
        needed += [token.content for token in rules.added_tokens]
        if lacking := ", ".join([token for token in needed if token not in self.ids][:4]):
            raise UserError(f"{path}: not a BERT vocabulary with one token on each line. It lacks {lacking}.")
        return self

    def with_rules(self, **changes: Any) -> "Vocabulary":
        return Vocabulary(self.entries, dataclasses.replace(self.rules, **changes))

    def write(self, path: str) -> None:
        staging.write(path, "\n".join(self.entries) + "\n")

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each entry. [CLS] and the other usual names also work if the model calls its tokens otherwise."""
        ids = {entry.strip(): index for index, entry in enumerate(self.entries)}
        return ids | {SPECIAL_TOKENS[name]: ids[own] for name, own in self.rules.special_tokens.items() if own in ids}

    @functools.cached_property
    def word_piece_ids(self) -> dict[str, int]:
        """The ids that WordPiece may choose from. The other entries are matched only as added tokens."""
        apart = {token.content for token in self.rules.added_tokens if not token.is_word_piece}
        return {token: index for token, index in self.ids.items() if token not in apart} if apart else self.ids

    @functools.cached_property
    def largest_id(self) -> int:
        """The id of the last entry that is not blank."""
        return max(index for token, index in self.ids.items() if token)

    @functools.cached_property
    def digest(self) -> str:
        """A digest that tells vocabularies apart. Blank lines at the end shift no id, so they do not count."""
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
        """Returns the entry with this id, or a placeholder for a spare row of the embedding table."""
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

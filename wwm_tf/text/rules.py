"""The settings of a tokenizer, other than its vocabulary's entries and lower-casing."""

import dataclasses

PAD, UNK, CLS, SEP, MASK = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
SPECIAL_TOKENS = {"pad_token": PAD, "unk_token": UNK, "cls_token": CLS, "sep_token": SEP, "mask_token": MASK}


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
    """The defaults are those of Google's tokenizer."""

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

"""What a fine-tuned model's head is. Two configs are equal when one's weights fit the other."""

import dataclasses
from typing import ClassVar

TAGGERS = ("softmax", "crf", "bilstm_crf", "bigru_crf")
# With each paper's number of units in a direction.
LEXICON_ENCODERS = {"lattice": 100, "wc_lstm": 100, "multi_digraph": 300, "cgn": 150, "lgn": 50, "soft_lexicon": 200}
WORD_STRATEGIES = ("longest", "shortest", "mean", "attention")


@dataclasses.dataclass(frozen=True)
class ClassifierConfig:
    kind: ClassVar[str] = "classifier"
    labels: tuple[str, ...]
    # Google's checkpoints, and those of transformers, do not say.
    takes_pairs: bool | None = dataclasses.field(default=None, compare=False)
    # Whose rule cuts a pair of two long texts, "google" or "transformers". They differ by one token.
    pair_truncation: str = dataclasses.field(default="google", compare=False)

    @classmethod
    def numbered(cls, classes: int) -> "ClassifierConfig":
        return cls(tuple(map(str, range(classes))))


@dataclasses.dataclass(frozen=True)
class ReaderConfig:
    """All readers have the same weights. These settings are those that it was trained with."""

    kind: ClassVar[str] = "reader"
    may_abstain: bool = dataclasses.field(default=False, compare=False)
    says_yes_or_no: bool = dataclasses.field(default=False, compare=False)
    doc_stride: int = dataclasses.field(default=128, compare=False)
    max_query_length: int = dataclasses.field(default=64, compare=False)
    max_answer_length: int | None = dataclasses.field(default=None, compare=False)
    null_score_diff_threshold: float | None = dataclasses.field(default=None, compare=False)  # None counts as 0.


@dataclasses.dataclass(frozen=True)
class LexiconConfig:
    encoder: str
    strategy: str  # WC-LSTM's.
    size: int
    words: int
    trained_words: int  # The first words, which have vectors of their own.
    vector_size: int  # Of the vectors that files gave, or zero.
    gazetteers: int
    bigrams: int
    longest_word: int
    most_at_a_character: int  # How many words can start, or end, at one. Only the lattice needs to know.
    digest: str
    vector_digest: str | None = None


@dataclasses.dataclass(frozen=True)
class TaggerConfig:
    kind: ClassVar[str] = "tagger"
    labels: tuple[str, ...]
    head: str = "softmax"  # One of TAGGERS.
    rnn_size: int | None = None  # Of each direction.
    lexicon: LexiconConfig | None = None
    # Whether BERT's states reach the tag scores directly, beside the lexicon encoder's outputs.
    has_skip_connection: bool = False
    # Whether a CRF is trained together with a softmax loss on each character. Without that loss, the emission
    # scores mean little on their own, and transformers has nothing else to go by.
    has_character_loss: bool = dataclasses.field(default=False, compare=False)
    # A tagger that was trained in transformers tags WordPiece tokens, and may begin an entity with I.
    # Ours tag single characters.
    tags_tokens: bool = dataclasses.field(default=False, compare=False)

    @property
    def has_own_layers(self) -> bool:
        """Whether anything stands between the characters' states and the scores of the tags."""
        return bool(self.rnn_size or self.lexicon)


HeadConfig = ClassifierConfig | ReaderConfig | TaggerConfig
BY_KIND: dict[str, type[HeadConfig]] = {
    "classifier": ClassifierConfig,
    "reader": ReaderConfig,
    "tagger": TaggerConfig,
}


def as_resumed(head: HeadConfig | None, saved: HeadConfig | None) -> HeadConfig | None:
    """Returns `head` for a run whose folder holds `saved`. The run goes on training in the way that it began."""
    match head, saved:
        case TaggerConfig() as new, TaggerConfig() as old:
            return dataclasses.replace(
                new, has_skip_connection=old.has_skip_connection, has_character_loss=old.has_character_loss
            )
        case ClassifierConfig() as classifier, ClassifierConfig(pair_truncation=rule):
            return dataclasses.replace(classifier, pair_truncation=rule)
        case ReaderConfig(null_score_diff_threshold=None) as reader, ReaderConfig(null_score_diff_threshold=threshold):
            return dataclasses.replace(reader, null_score_diff_threshold=threshold)
    return head

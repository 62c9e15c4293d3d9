"""What a tagger's folder says about its head, and what that head is in transformers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from wwm_tf.checkpoints.heads import HeadConfig, labels_in
from wwm_tf.errors import UserError
from wwm_tf.tasks.tagging.lexicon import LEXICON_FILES
from wwm_tf.text.tags import standard_tags

TAGGERS = ("softmax", "crf", "bilstm_crf", "bigru_crf")
# With each paper's number of units in a direction.
LEXICON_ENCODERS = {"lattice": 100, "wc_lstm": 100, "multi_digraph": 300, "cgn": 150, "lgn": 50, "soft_lexicon": 200}
WORD_STRATEGIES = ("longest", "shortest", "mean", "attention")
MATCH_FEATURES = ("match_starts", "match_sizes", "match_words", "match_gazetteers", "match_counts")
_PIPELINE_LETTERS = str.maketrans("SME", "BII")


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
class TaggerConfig(HeadConfig):
    kind = "tagger"
    transformers_task = "TokenClassification"
    scopes: ClassVar = {
        **HeadConfig.scopes,
        "crf/": "CRF",
        "rnn/": "recurrent layer",
        "lexicon/": "encoder for this lexicon",
    }
    head_file = "tagger_head.safetensors"
    data_files = LEXICON_FILES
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

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any]) -> Self:
        return cls(labels_in(config), tags_tokens=True)

    def with_tokenizer(self, splits_characters: bool) -> Self:
        return dataclasses.replace(self, tags_tokens=not splits_characters)

    def as_resumed(self, saved: Self) -> Self:
        return dataclasses.replace(
            self, has_skip_connection=saved.has_skip_connection, has_character_loss=saved.has_character_loss
        )

    def read_data(self, folder: str) -> Any:
        if not self.lexicon:
            return None
        from wwm_tf.tasks.tagging.lexicon import storage

        if self.lexicon.encoder not in LEXICON_ENCODERS:
            raise UserError(f"{folder}: has a lexicon encoder that this wwm_tf does not know. Upgrade wwm_tf.")
        return storage.read(folder, self.lexicon.digest)

    def write_data(self, folder: str, data: Any) -> None:
        if self.lexicon and data:
            from wwm_tf.tasks.tagging.lexicon import storage

            storage.write(folder, data)

    @property
    def splits_characters(self) -> bool:
        return not self.tags_tokens

    @property
    def obstacle(self) -> str | None:
        if self.has_own_layers:
            return f"transformers has no class for a {self.lexicon.encoder if self.lexicon else self.head} head"
        if self.head == "crf" and not self.has_character_loss:
            return (
                "transformers has no class for a CRF, and this tagger from an earlier version of wwm_tf is wrong "
                "without its CRF (to fix that, train it further with run_ner.py --init_checkpoint)"
            )
        return None

    @property
    def can_be_quantized(self) -> bool:
        return not self.has_own_layers

    def transformers_labels(self) -> Sequence[str]:
        """Renames the labels to BIO, the only scheme that the pipeline groups. Several may get the same name."""
        renamed = {
            label: tag[0].translate(_PIPELINE_LETTERS) + tag[1:] for label, tag in standard_tags(self.labels).items()
        }
        return [renamed.get(label, label) for label in self.labels]

    def bundle_length(self, trained_length: int | None, positions: int) -> int:
        """We read a long text in windows, but the pipeline drops what is past this length, entities included."""
        return (self.tags_tokens and trained_length) or positions

    def pipeline_advice(self, length: int) -> list[str]:
        advice = [
            f'Call the pipeline with aggregation_strategy="simple". It ignores the text after {length} tokens, unless '
            "it is also given a stride."
        ]
        if not self.tags_tokens:
            advice.append(
                "The pipeline takes each character's best tag, and does not check that the tags form whole entities. "
                "That costs a fully trained tagger little F1, but an undertrained one several points."
            )
        return advice

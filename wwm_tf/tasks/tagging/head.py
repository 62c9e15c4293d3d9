"""The saved settings of a tagger's head, and how transformers describes that head."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from wwm_tf.checkpoints.heads import SAMPLE, HeadConfig, Usage, labels_in
from wwm_tf.errors import UserError
from wwm_tf.tasks.tagging.lexicon import LEXICON_FILES
from wwm_tf.text.tags import TagSet, standard_tags

TAGGERS = ("softmax", "crf", "bilstm_crf", "bigru_crf", "global_pointer")
# The values are each paper's number of units in one direction.
LEXICON_ENCODERS = {"lattice": 100, "wc_lstm": 100, "multi_digraph": 300, "cgn": 150, "lgn": 50, "soft_lexicon": 200}
WORD_STRATEGIES = ("longest", "shortest", "mean", "attention")
MATCH_FEATURES = ("match_starts", "match_sizes", "match_words", "match_gazetteers", "match_counts")
_OWN_SCOPES = {"crf/": "CRF", "rnn/": "recurrent layer", "lexicon/": "encoder for this lexicon"}
_MAX_SPAN_SCORES = 2**26  # They take 256 MB, and the loss needs several such tensors.
_TO_BIO = str.maketrans("SME", "BII")


@dataclasses.dataclass(frozen=True)
class LexiconConfig:
    encoder: str
    strategy: str  # Only WC-LSTM uses it.
    size: int
    words: int
    trained_words: int  # The first this many words have learnt vectors of their own.
    vector_size: int  # The width of the pre-trained word vectors, or zero.
    gazetteers: int
    bigrams: int
    longest_word: int
    most_at_a_character: int  # The most words that can start or end at one character. Only the lattice uses it.
    digest: str
    vector_digest: str | None = None


@dataclasses.dataclass(frozen=True)
class TaggerConfig(HeadConfig):
    kind = "tagger"
    transformers_task = "TokenClassification"
    scopes: ClassVar = {**HeadConfig.scopes, **_OWN_SCOPES}
    head_file = "tagger_head.safetensors"
    data_files = LEXICON_FILES
    labels: tuple[str, ...]
    head: str = "softmax"  # One of TAGGERS.
    rnn_size: int | None = None  # The number of units in each direction.
    lexicon: LexiconConfig | None = None
    # Whether BERT's states reach the tag scores directly, beside the lexicon encoder's outputs.
    has_skip_connection: bool = False
    # Whether a CRF is trained together with a softmax loss on each character. Without that loss, the emission
    # scores mean little on their own, and they are all that transformers can use.
    has_character_loss: bool = dataclasses.field(default=False, compare=False)
    # A tagger that was trained in transformers tags WordPiece tokens, and may begin an entity with I.
    tags_tokens: bool = dataclasses.field(default=False, compare=False)

    @property
    def entity_types(self) -> set[str]:
        return TagSet(self.labels).types

    @property
    def has_crf(self) -> bool:
        return self.head.endswith("crf")

    @property
    def has_own_layers(self) -> bool:
        """Tells whether there are layers between the characters' states and the tag scores."""
        return bool(self.rnn_size or self.lexicon)

    @classmethod
    def from_transformers(cls, config: Mapping[str, Any]) -> Self:
        return cls(labels_in(config), tags_tokens=True)

    def with_tokenizer(self, splits_characters: bool) -> Self:
        return dataclasses.replace(self, tags_tokens=not splits_characters)

    def as_resumed(self, saved: Self) -> Self:
        skip, loss = saved.has_skip_connection, saved.has_character_loss
        return dataclasses.replace(self, has_skip_connection=skip, has_character_loss=loss)

    def read_data(self, folder: str) -> Any:
        if not self.lexicon:
            return None
        from wwm_tf.tasks.tagging.lexicon.words import Lexicon

        if self.lexicon.encoder not in LEXICON_ENCODERS:
            raise UserError(f"{folder}: has a lexicon encoder that this wwm_tf does not know. Upgrade wwm_tf.")
        return Lexicon.read(folder, self.lexicon.digest)

    def write_data(self, folder: str, data: Any) -> None:
        if self.lexicon and data:
            data.write(folder)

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
    def usage(self) -> Usage:
        return Usage("token-classification", f'tag("{SAMPLE}")', f'"{SAMPLE}", aggregation_strategy="simple"')

    @property
    def can_be_quantized(self) -> bool:
        return not self.has_own_layers

    def transformers_labels(self) -> Sequence[str]:
        """Renames the labels to BIO, the only scheme that the pipeline groups. Several may get the same name."""
        tags = standard_tags(self.labels)
        return [tag[0].translate(_TO_BIO) + tag[1:] if (tag := tags.get(label)) else label for label in self.labels]

    def bundle_length(self, trained_length: int | None, positions: int) -> int:
        """We read a long text in windows, but the pipeline drops what is past this length, entities included."""
        return (self.tags_tokens and trained_length) or positions

    def onnx_advice(self) -> list[str]:
        advice = (
            "The logits score each token's tags. They lack the CRF, without which a weak tagger loses much of its F1."
        )
        return [advice] if self.has_crf else []

    def pipeline_advice(self, length: int) -> list[str]:
        advice = [
            f'Call the pipeline with aggregation_strategy="simple". It ignores the text after {length} tokens, unless '
            "it is also given a stride."
        ]
        if not self.tags_tokens:
            advice.append(
                "The pipeline takes each character's best tag, and does not check that the tags form whole entities. "
                "A fully trained BERT-base loses about 2 points of F1 by that, but a small or undertrained tagger "
                "can lose far more."
            )
        return advice


@dataclasses.dataclass(frozen=True)
class PointerConfig(TaggerConfig):
    """GlobalPointer scores spans instead of tags, so its labels are the entity types."""

    kind = "span_tagger"
    scopes: ClassVar = {**HeadConfig.scopes, "pointer/": "GlobalPointer"}
    head: str = "global_pointer"
    longest_entity: int = dataclasses.field(default=1, compare=False)  # In characters. Windows overlap by this much.
    spans_per_character: int = dataclasses.field(default=16, compare=False)  # The most entities that start at one.
    margin: float = dataclasses.field(default=0.0, compare=False)  # It is added to the scores after training.

    @property
    def entity_types(self) -> set[str]:
        return set(self.labels)

    @property
    def obstacle(self) -> str:
        return "transformers has no class for a global_pointer head"

    def most_positions(self, length: int) -> int:
        return max(_MAX_SPAN_SCORES // (len(self.labels) * length), length)

"""A tagger's files: its tags, its scores and its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description, Settings
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import TaggerConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.fine_tuning.recipe import Recipe
from wwm_tf.tasks.fine_tuning.scores import Scores, as_json
from wwm_tf.tasks.fine_tuning.task import DataSet
from wwm_tf.tasks.tagging import lexicons, metrics, presets
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentences import TaggedSentence, read_sentences
from wwm_tf.tasks.tagging.task import TaggingTask, with_texts
from wwm_tf.text import vocabulary
from wwm_tf.text.characters import strip_accents
from wwm_tf.text.lexicon import Lexicon
from wwm_tf.text.tags import OUTSIDE, Entity, TagSet

MAX_TAGS = 1000  # A CRF's work grows with their square.
_RECURRENT_HEADS, _RNN_SIZE = ("bilstm_crf", "bigru_crf"), 128
_EMBEDDING_SIZE, _EMBEDDING_SIZE_WITH_BIGRAMS = 128, 50

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TaggingData(DataSet[TaggedSentence, list[Entity], TaggerConfig]):
    """Each field is the flag of the same name."""

    head_type = TaggerConfig
    deciding_metric = "eval_f1"

    task_name: str | None
    head: str | None
    rnn_size: int | None
    embedding_size: int | None
    lexicon_encoder: str | None
    lexicon_file: str | None
    word_strategy: str | None
    word_list_encoding: str
    crf_lr_multiplier: float | None
    rnn_lr_multiplier: float | None
    sentence_format: SentenceFormat | None

    def recipe(self, description: Description) -> Recipe:
        if not description.config.is_bert:
            lexicon = description.settings.lexicon
            return presets.LEXICON_WITHOUT_BERT[lexicon.encoder] if lexicon else presets.WITHOUT_BERT
        return presets.PRESETS.get(self.task_name or "", presets.OWN_DATA)

    def read(self, file: DataFile, head: TaggerConfig | None, needs_labels: bool) -> list[TaggedSentence]:
        sentences = read_sentences(file, needs_labels, self.sentence_format)
        types = {entity.type for sentence in sentences for entity in sentence.entities or ()}
        if head and (unknown := types - TagSet(head.labels).types):
            _log.warning("%s: the model has no tags for %s, so those entities count as missed.", file, some_of(unknown))
        if types and (unlabelled := next((item for item in sentences if item.entities is None), None)):
            _log.warning('%s: has no "entities", so this file is not scored.', unlabelled.place)
        if needs_labels and not types:
            raise UserError(f"{file}: marks no entity at all.")
        return sentences

    def new_head(self, training: Sequence[TaggedSentence], description: Description) -> TaggerConfig:
        tags: set[str] = set()
        left_out = 0
        for sentence in training:
            entities = TaggedCharacters.of(sentence.text).from_text(sentence.entities or ())
            tags.update(*map(sentence.scheme.spelling, entities))
            left_out += len(sentence.entities or ()) - len(entities)
        if left_out:
            _log.warning(f"{left_out:,} entities overlap another, or hold only spaces. Training leaves them out.")
        if len(tags) >= MAX_TAGS:
            raise UserError(f"The training file needs {len(tags) + 1:,} tags. The limit is {MAX_TAGS:,}.")
        head = self.head or ("crf" if description.config.is_bert or self.lexicon_encoder else "bilstm_crf")
        types = {tag[2:] for tag in tags}
        _log.info("Head %s, with %d tags for %d types: %s.", head, len(tags) + 1, len(types), some_of(types, 12))
        labels = (OUTSIDE, *sorted(tags, key=lambda tag: (tag[2:], "BIMES".index(tag[0]))))
        return TaggerConfig(labels, head, (self.rnn_size or _RNN_SIZE) if head in _RECURRENT_HEADS else None)

    def with_new_head(self, training: Sequence[TaggedSentence], description: Description) -> Description:
        if self.embedding_size not in (None, description.config.hidden_size):
            raise UserError(
                f"--embedding_size has no effect, because {description.name} has its own width. Leave the flag out."
            )
        if self._goes_on_with(training, description):
            _log.info("Keeping the model's tags, lexicon and lexicon encoder.")
            return description
        earlier = None if self.head in _RECURRENT_HEADS else description.settings.lexicon
        encoder = self.lexicon_encoder or (earlier.encoder if earlier else None)
        head, lexicon = dataclasses.replace(self, lexicon_encoder=encoder).new_head(training, description), None
        if encoder:
            lexicon = self._new_lexicon(training, description, encoder)
            kept = earlier if earlier and earlier.encoder == encoder else None
            strategy, size = (kept.strategy, kept.size) if kept else ("longest", None)
            config = lexicons.config_of(lexicon, encoder, self.word_strategy or strategy, self.rnn_size or size)
            head = dataclasses.replace(head, lexicon=config)
        elif self.rnn_size and not head.rnn_size:
            raise UserError(
                f"--rnn_size has no effect, because a {head.head} head has no recurrent layer. Leave the flag out."
            )
        if description.config.is_bert:
            head = presets.over_bert(head)
        return dataclasses.replace(description.with_settings(head=head), lexicon=lexicon)

    def _new_lexicon(self, training: Sequence[TaggedSentence], description: Description, encoder: str) -> Lexicon:
        paths, earlier = files.split_list(self.lexicon_file or ""), description.settings.lexicon
        if earlier and not paths:
            if earlier.vector_size and lexicons.reads_vectors(encoder):
                raise UserError(
                    f"{description.name}: these flags or entity types need a new lexicon encoder, and its word "
                    "vectors belong to the old one. Pass them again as --lexicon_file."
                )
            _log.info("Keeping the model's words, for a new lexicon encoder.")
        lists = [DataFile(path, self.word_list_encoding, "word_list_encoding") for path in paths]
        texts = [sentence.text for sentence in training]
        return lexicons.build(lists, texts, encoder, not description.config.is_bert, description.lexicon)

    def _goes_on_with(self, training: Sequence[TaggedSentence], description: Description) -> bool:
        """Whether the model is a lexicon tagger that the flags and the data ask nothing new of."""
        head, lexicon = description.settings.head, description.settings.lexicon
        if not (lexicon and isinstance(head, TaggerConfig)) or self.lexicon_file:
            return False
        given = (self.head, self.lexicon_encoder, self.word_strategy, self.rnn_size)
        own = (head.head, lexicon.encoder, lexicon.strategy, lexicon.size)
        types = {entity.type for sentence in training for entity in sentence.entities or ()}
        if all(flag in (None, value) for flag, value in zip(given, own, strict=True)):
            if types <= TagSet(head.labels).types:
                return True
            _log.warning("The data has entity types that the model lacks, so its head and lexicon encoder start anew.")
        return False

    def stored_head(self, head: TaggerConfig) -> TaggerConfig:
        if self.lexicon_encoder not in (None, encoder := head.lexicon.encoder if head.lexicon else "none"):
            raise UserError(
                f"--lexicon_encoder={self.lexicon_encoder}, but the model has {encoder}. Leave the flag out."
            )
        if self.head not in (None, head.head):
            raise UserError(f"--head={self.head}, but the model was trained with {head.head}. Leave the flag out.")
        return head

    def task(self, description: Description, head: TaggerConfig, execution: Execution) -> TaggingTask:
        return TaggingTask(description, head, execution)

    def model_from_scratch(self, training: Sequence[TaggedSentence]) -> Description:
        """A table of embeddings for the training file's characters."""
        seen = "".join({character for sentence in training for character in sentence.text})
        known = {strip_accents(seen[offset].lower()) for offset in TaggedCharacters.of(seen).offsets}
        special = (vocabulary.UNK, vocabulary.CLS, vocabulary.SEP, vocabulary.MASK)
        entries = (*special, *sorted(entry for entry in known if not "\ud800" <= entry <= "\udfff"))
        config = BertConfig(
            len(entries),
            self.embedding_size or (_EMBEDDING_SIZE_WITH_BIGRAMS if self.lexicon_encoder else _EMBEDDING_SIZE),
            num_hidden_layers=0,
            num_attention_heads=1,
            hidden_dropout_prob=0.5,
            initializer_range=0.1,
        )
        return Description("character embeddings", config, vocabulary.Vocabulary(entries), Settings(True))

    def rate_multipliers(self, description: Description) -> Mapping[str, float]:
        head = description.settings.head
        assert isinstance(head, TaggerConfig)
        if self.crf_lr_multiplier is not None and head.head == "softmax":
            raise UserError("--crf_lr_multiplier has no effect, because a softmax head has no CRF. Leave the flag out.")
        if self.rnn_lr_multiplier is not None and not head.has_own_layers:
            raise UserError(
                f"--rnn_lr_multiplier has no effect, because a {head.head} head has no recurrent layer. "
                "Leave the flag out."
            )
        given = {names.CRF: self.crf_lr_multiplier, **dict.fromkeys((names.RNN, names.LEXICON), self.rnn_lr_multiplier)}
        defaults = presets.MULTIPLIERS_OVER_BERT if description.config.is_bert else {}
        return defaults | {scope: factor for scope, factor in given.items() if factor is not None}

    def score(self, examples: Sequence[TaggedSentence], predictions: Sequence[list[Entity]]) -> Scores | None:
        wanted = [sentence.entities for sentence in examples if sentence.entities is not None]
        # A file for prediction often has O throughout, as a dummy.
        return metrics.score(wanted, predictions) if len(wanted) == len(examples) and any(wanted) else None

    def prediction_files(
        self, examples: Sequence[TaggedSentence], predictions: Sequence[list[Entity]], head: TaggerConfig
    ) -> Mapping[str, str]:
        lines = []
        for sentence, entities in zip(examples, predictions, strict=True):
            found = list(map(vars, with_texts(entities, sentence.text)))
            lines.append(as_json({"text": sentence.text, "entities": found}))
        return {"predictions.jsonl": "".join(lines)}

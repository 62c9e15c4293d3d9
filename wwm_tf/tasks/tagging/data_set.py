"""A tagger's files: its tags, its scores and its predictions."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.scores import Scores, as_json
from wwm_tf.tasks.tagging import metrics, presets
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.head import LexiconConfig, TaggerConfig
from wwm_tf.tasks.tagging.lexicon import building
from wwm_tf.tasks.tagging.lexicon.words import Lexicon
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.tagging.processor import with_texts
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentences import read_sentences
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given
from wwm_tf.text import vocabulary
from wwm_tf.text.characters import strip_accents
from wwm_tf.text.tags import OUTSIDE, Entity, TagSet

MAX_TAGS = 1000  # A CRF's work grows with their square.
_RECURRENT_HEADS, _RNN_SIZE = ("bilstm_crf", "bigru_crf"), 128
_EMBEDDING_SIZE, _EMBEDDING_SIZE_WITH_BIGRAMS = 128, 50

_log = logging.getLogger(__name__)


class TaggingFiles(TaskFiles[TaggedSentence, list[Entity], TaggerConfig, TaggingOptions]):
    deciding_metric = "eval_f1"

    def recipe(self, description: Description) -> Recipe:
        if not description.config.is_bert:
            lexicon = _lexicon_of(description)
            return presets.LEXICON_WITHOUT_BERT[lexicon.encoder] if lexicon else presets.WITHOUT_BERT
        return self.options.preset_recipe

    def read(self, file: DataFile, head: TaggerConfig | None, needs_labels: bool) -> list[TaggedSentence]:
        sentences = read_sentences(file, needs_labels, self.options)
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
        head = self.options.head or (
            "crf" if description.config.is_bert or self.options.lexicon_encoder else "bilstm_crf"
        )
        types = {tag[2:] for tag in tags}
        _log.info("Head %s, with %d tags for %d types: %s.", head, len(tags) + 1, len(types), some_of(types, 12))
        labels = (OUTSIDE, *sorted(tags, key=lambda tag: (tag[2:], "BIMES".index(tag[0]))))
        return TaggerConfig(labels, head, (self.options.rnn_size or _RNN_SIZE) if head in _RECURRENT_HEADS else None)

    def with_new_head(self, training: Sequence[TaggedSentence], description: Description) -> Description:
        if self.options.embedding_size not in (None, description.config.hidden_size):
            raise UserError(
                f"--embedding_size has no effect, because {description.name} has its own width. Leave the flag out."
            )
        if self._goes_on_with(training, description):
            _log.info("Keeping the model's tags, lexicon and lexicon encoder.")
            return description
        earlier = None if self.options.head in _RECURRENT_HEADS else _lexicon_of(description)
        encoder = self.options.lexicon_encoder or (earlier.encoder if earlier else None)
        head, lexicon = (
            TaggingFiles(dataclasses.replace(self.options, lexicon_encoder=encoder)).new_head(training, description),
            None,
        )
        if encoder:
            lexicon = self._new_lexicon(training, description, encoder)
            kept = earlier if earlier and earlier.encoder == encoder else None
            strategy, size = (kept.strategy, kept.size) if kept else ("longest", None)
            config = building.config_of(
                lexicon, encoder, self.options.word_strategy or strategy, self.options.rnn_size or size
            )
            head = dataclasses.replace(head, lexicon=config)
        elif self.options.rnn_size and not head.rnn_size:
            raise UserError(
                f"--rnn_size has no effect, because a {head.head} head has no recurrent layer. Leave the flag out."
            )
        if description.config.is_bert:
            head = presets.over_bert(head)
        return dataclasses.replace(description.with_settings(head=head), head_data=lexicon)

    def _new_lexicon(self, training: Sequence[TaggedSentence], description: Description, encoder: str) -> Lexicon:
        paths, earlier = files.split_list(self.options.lexicon_file or ""), _lexicon_of(description)
        if earlier and not paths:
            if earlier.vector_size and building.reads_vectors(encoder):
                raise UserError(
                    f"{description.name}: these flags or entity types need a new lexicon encoder, and its word "
                    "vectors belong to the old one. Pass them again as --lexicon_file."
                )
            _log.info("Keeping the model's words, for a new lexicon encoder.")
        lists = [self.options.word_list(path) for path in paths]
        texts = [sentence.text for sentence in training]
        return building.build(lists, texts, encoder, not description.config.is_bert, description.head_data)

    def _goes_on_with(self, training: Sequence[TaggedSentence], description: Description) -> bool:
        """Whether the model is a lexicon tagger that the flags and the data ask nothing new of."""
        head, lexicon = description.settings.head, _lexicon_of(description)
        if not (lexicon and isinstance(head, TaggerConfig)) or self.options.lexicon_file:
            return False
        given = (self.options.head, self.options.lexicon_encoder, self.options.word_strategy, self.options.rnn_size)
        own = (head.head, lexicon.encoder, lexicon.strategy, lexicon.size)
        types = {entity.type for sentence in training for entity in sentence.entities or ()}
        if all(flag in (None, value) for flag, value in zip(given, own, strict=True)):
            if types <= TagSet(head.labels).types:
                return True
            _log.warning("The data has entity types that the model lacks, so its head and lexicon encoder start anew.")
        return False

    def stored_head(self, head: TaggerConfig) -> TaggerConfig:
        if self.options.lexicon_encoder not in (None, encoder := head.lexicon.encoder if head.lexicon else "none"):
            raise UserError(
                f"--lexicon_encoder={self.options.lexicon_encoder}, but the model has {encoder}. Leave the flag out."
            )
        if self.options.head not in (None, head.head):
            raise UserError(
                f"--head={self.options.head}, but the model was trained with {head.head}. Leave the flag out."
            )
        return head

    @classmethod
    def score_file(
        cls, truth: DataFile, predicted: DataFile, values: list[Any], given: dict[str, Any]
    ) -> tuple[Scores, Sequence[TaggedSentence]] | None:
        if not (isinstance(values[0], dict) and {"text", "entities"} <= values[0].keys()):
            return None
        check_given(TaggingOptions, predicted, given)
        given.pop("task_name", None)
        wanted, found = read_sentences(truth, True, SentenceFormat(**given)), read_sentences(predicted, True)
        check_aligned(truth, predicted, wanted, found)
        return metrics.score([item.entities or () for item in wanted], [item.entities or () for item in found]), wanted

    def model_from_scratch(self, training: Sequence[TaggedSentence]) -> Description:
        """A table of embeddings for the training file's characters."""
        seen = "".join({character for sentence in training for character in sentence.text})
        known = {strip_accents(seen[offset].lower()) for offset in TaggedCharacters.of(seen).offsets}
        special = (vocabulary.UNK, vocabulary.CLS, vocabulary.SEP, vocabulary.MASK)
        entries = (*special, *sorted(entry for entry in known if not "\ud800" <= entry <= "\udfff"))
        config = BertConfig(
            len(entries),
            self.options.embedding_size
            or (_EMBEDDING_SIZE_WITH_BIGRAMS if self.options.lexicon_encoder else _EMBEDDING_SIZE),
            num_hidden_layers=0,
            num_attention_heads=1,
            hidden_dropout_prob=0.5,
            initializer_range=0.1,
        )
        return Description("character embeddings", config, vocabulary.Vocabulary(entries), Settings(True))

    def rate_multipliers(self, description: Description) -> Mapping[str, float]:
        head = description.settings.head
        assert isinstance(head, TaggerConfig)
        if self.options.crf_lr_multiplier is not None and head.head == "softmax":
            raise UserError("--crf_lr_multiplier has no effect, because a softmax head has no CRF. Leave the flag out.")
        if self.options.rnn_lr_multiplier is not None and not head.has_own_layers:
            raise UserError(
                f"--rnn_lr_multiplier has no effect, because a {head.head} head has no recurrent layer. "
                "Leave the flag out."
            )
        given = {
            "crf/": self.options.crf_lr_multiplier,
            **dict.fromkeys(("rnn/", "lexicon/"), self.options.rnn_lr_multiplier),
        }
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


def _lexicon_of(description: Description) -> LexiconConfig | None:
    return head.lexicon if isinstance(head := description.settings.head, TaggerConfig) else None

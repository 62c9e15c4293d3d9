"""Reads tagged sentences, chooses a tagger's head, and scores and writes its predictions."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.modeling.config import BertConfig
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.scores import Scores, Tally, as_json
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.head import LexiconConfig, PointerConfig, TaggerConfig
from wwm_tf.tasks.tagging.lexicon import building
from wwm_tf.tasks.tagging.lexicon.words import Lexicon
from wwm_tf.tasks.tagging.options import MULTIPLIERS_OVER_BERT, POINTER_MULTIPLIERS, WITHOUT_BERT, TaggingOptions
from wwm_tf.tasks.tagging.pointer import choice as pointer
from wwm_tf.tasks.tagging.sentence_format import SentenceFormat
from wwm_tf.tasks.tagging.sentence_processor import with_texts
from wwm_tf.tasks.tagging.sentences import read_sentences
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.tasks.task_files import TaskFiles, check_aligned, check_given
from wwm_tf.text import vocabulary
from wwm_tf.text.characters import strip_accents
from wwm_tf.text.tags import OUTSIDE, Entity

MAX_TAGS = 1000  # A CRF's cost grows with the square of this number.
_RECURRENT_HEADS, _RNN_SIZE = ("bilstm_crf", "bigru_crf"), 128
_SIZE, _SIZE_WITH_BIGRAMS = 128, 50  # The default widths of character embeddings.

_log = logging.getLogger(__name__)


class TaggingFiles(TaskFiles[TaggedSentence, list[Entity], TaggerConfig, TaggingOptions]):
    deciding_metric = "eval_f1"

    def recipe(self, description: Description) -> Recipe:
        encoder = lexicon.encoder if (lexicon := _lexicon_of(description)) else None
        return self.options.preset_recipe if description.config.is_bert else WITHOUT_BERT[encoder]

    def read(self, file: DataFile, head: TaggerConfig | None, needs_labels: bool) -> list[TaggedSentence]:
        sentences = read_sentences(file, needs_labels, self.options)
        types = {entity.type for sentence in sentences for entity in sentence.entities or ()}
        if head and (unknown := types - head.entity_types):
            _log.warning("%s: the model has no tags for %s, so those entities count as missed.", file, some_of(unknown))
        if types and (unlabelled := next((item for item in sentences if item.entities is None), None)):
            _log.warning('%s: has no "entities", so this file is not scored.', unlabelled.place)
        if needs_labels and not types:
            raise UserError(f"{file}: marks no entity at all.")
        return sentences

    def new_head(self, training: Sequence[TaggedSentence], description: Description) -> TaggerConfig:
        if self._wants_pointer(training, description):
            return pointer.new_head(training)
        tags: set[str] = set()
        left_out = 0
        for sentence in training:
            entities = TaggedCharacters.of(sentence.text).from_text(sentence.entities or ())
            tags.update(*map(sentence.scheme.spelling, entities))
            left_out += len(sentence.entities or ()) - len(entities)
        if left_out:
            _log.warning(
                f"{left_out:,} entities overlap another, or hold only spaces. Training leaves them out. "
                "Only --head=global_pointer learns entities that overlap."
            )
        if len(tags) >= MAX_TAGS:
            raise UserError(f"The training file needs {len(tags) + 1:,} tags. The limit is {MAX_TAGS:,}.")
        has_encoder = description.config.is_bert or self.options.lexicon_encoder or _lexicon_of(description)
        head = self.options.head or ("crf" if has_encoder else "bilstm_crf")
        types = {tag[2:] for tag in tags}
        _log.info("Head %s, with %d tags for %d types: %s.", head, len(tags) + 1, len(types), some_of(types, 12))
        labels = (OUTSIDE, *sorted(tags, key=lambda tag: (tag[2:], "BIMES".index(tag[0]))))
        return TaggerConfig(labels, head, (self.options.rnn_size or _RNN_SIZE) if head in _RECURRENT_HEADS else None)

    def _wants_pointer(self, training: Sequence[TaggedSentence], description: Description) -> bool:
        options = self.options
        if options.head == PointerConfig.head and not description.config.is_bert:
            raise UserError(f"--head={options.head} needs BERT. Pass a pre-trained model as --init_checkpoint.")
        if options.head:
            return options.head == PointerConfig.head
        needs_tags = options.lexicon_encoder or _lexicon_of(description) or options.crf_lr_multiplier is not None
        return description.config.is_bert and not needs_tags and pointer.is_called_for(training)

    def token_counts(self, examples: Sequence[TaggedSentence], description: Description) -> Sequence[int]:
        """Sentences are never truncated, but GlobalPointer needs a window that is longer than any entity."""
        head = description.settings.head
        return [description.length_for(head.longest_entity * 5 // 4 + 2)] if isinstance(head, PointerConfig) else ()

    def stratum(self, example: TaggedSentence) -> tuple[str, ...]:
        return tuple({entity.type for entity in example.entities or ()})

    def with_new_head(self, training: Sequence[TaggedSentence], description: Description) -> Description:
        if self.options.embedding_size not in (None, description.config.hidden_size):
            raise _no_effect("embedding_size", f"{description.name} has its own width")
        if self._can_keep_head(training, description):
            _log.info("Keeping the model's tags, lexicon and lexicon encoder.")
            return description
        earlier = _lexicon_of(description) if self.options.head in (None, "crf", "softmax") else None
        encoder = self.options.lexicon_encoder or (earlier.encoder if earlier else None)
        head, lexicon = self.new_head(training, description), None
        if encoder:
            lexicon = self._new_lexicon(training, description, encoder)
            kept = earlier if earlier and earlier.encoder == encoder else None
            strategy = self.options.word_strategy or (kept.strategy if kept else "longest")
            size = self.options.rnn_size or (kept.size if kept else None)
            head = dataclasses.replace(head, lexicon=building.config_of(lexicon, encoder, strategy, size))
        elif self.options.rnn_size and not head.rnn_size:
            raise _no_effect("rnn_size", f"a {head.head} head has no recurrent layer")
        if description.config.is_bert:
            head = dataclasses.replace(head, has_skip_connection=bool(encoder), has_character_loss=head.head == "crf")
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
        lists, texts = [self.options.word_list(path) for path in paths], [sentence.text for sentence in training]
        return building.build(lists, texts, encoder, not description.config.is_bert, description.head_data)

    def _can_keep_head(self, training: Sequence[TaggedSentence], description: Description) -> bool:
        """Tells whether the model is a lexicon tagger whose head already suits the options and the data."""
        head, lexicon = description.settings.head, _lexicon_of(description)
        if not (lexicon and isinstance(head, TaggerConfig)) or self.options.lexicon_file:
            return False
        given = (self.options.head, self.options.lexicon_encoder, self.options.word_strategy, self.options.rnn_size)
        own = (head.head, lexicon.encoder, lexicon.strategy, lexicon.size)
        types = {entity.type for sentence in training for entity in sentence.entities or ()}
        if all(flag in (None, value) for flag, value in zip(given, own, strict=True)):
            if types <= head.entity_types:
                return True
            _log.warning("The data has entity types that the model lacks, so its head and lexicon encoder are new.")
        return False

    def stored_head(self, head: TaggerConfig) -> TaggerConfig:
        encoder = head.lexicon.encoder if head.lexicon else "none"
        for name, own in (("lexicon_encoder", encoder), ("head", head.head)):
            if (given := getattr(self.options, name)) not in (None, own):
                raise UserError(f"--{name}={given}, but the model has {own}. Leave the flag out.")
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
        return score_entities(*([item.entities or () for item in side] for side in (wanted, found))), wanted

    def model_from_scratch(self, training: Sequence[TaggedSentence]) -> Description:
        """Returns a model without BERT, which has an embedding for each character of the training file."""
        seen = "".join({character for sentence in training for character in sentence.text})
        known = {strip_accents(seen[offset].lower()) for offset in TaggedCharacters.of(seen).offsets}
        special = (vocabulary.UNK, vocabulary.CLS, vocabulary.SEP, vocabulary.MASK)
        entries = (*special, *sorted(entry for entry in known if not "\ud800" <= entry <= "\udfff"))
        size = self.options.embedding_size or (_SIZE_WITH_BIGRAMS if self.options.lexicon_encoder else _SIZE)
        config = BertConfig(len(entries), size, num_hidden_layers=0, num_attention_heads=1)
        config = dataclasses.replace(config, hidden_dropout_prob=0.5, initializer_range=0.1)
        return Description("character embeddings", config, vocabulary.Vocabulary(entries), Settings(True))

    def rate_multipliers(self, description: Description) -> Mapping[str, float]:
        head = description.settings.head
        assert isinstance(head, TaggerConfig)
        crf, rnn = self.options.crf_lr_multiplier, self.options.rnn_lr_multiplier
        if crf is not None and not head.has_crf:
            raise _no_effect("crf_lr_multiplier", f"a {head.head} head has no CRF")
        if rnn is not None and not head.has_own_layers:
            raise _no_effect("rnn_lr_multiplier", f"a {head.head} head has no recurrent layer")
        if isinstance(head, PointerConfig):
            return POINTER_MULTIPLIERS
        given = {"crf/": crf, "rnn/": rnn, "lexicon/": rnn}
        defaults = MULTIPLIERS_OVER_BERT if description.config.is_bert else {}
        return defaults | {scope: factor for scope, factor in given.items() if factor is not None}

    def score(self, examples: Sequence[TaggedSentence], predictions: Sequence[list[Entity]]) -> Scores | None:
        wanted = [sentence.entities for sentence in examples if sentence.entities is not None]
        # A file for prediction often has the tag O throughout, as a placeholder.
        return score_entities(wanted, predictions) if len(wanted) == len(examples) and any(wanted) else None

    def prediction_files(
        self, examples: Sequence[TaggedSentence], predictions: Sequence[list[Entity]], head: TaggerConfig
    ) -> Mapping[str, Iterable[str]]:
        return {"predictions.jsonl": map(_json_line, examples, predictions)}


def _json_line(sentence: TaggedSentence, entities: list[Entity]) -> str:
    return as_json({"text": sentence.text, "entities": list(map(vars, with_texts(entities, sentence.text)))})


def score_entities(wanted: Sequence[Iterable[Entity]], predicted: Sequence[Iterable[Entity]]) -> Scores:
    """Takes the entities of each sentence. A predicted entity is correct only if its span and its type both are."""
    true, found = ({(at, one) for at, entities in enumerate(side) for one in entities} for side in (wanted, predicted))
    tally = Tally(*(collections.Counter(entity.type for _, entity in group) for group in (true, found, true & found)))
    metrics = dict(zip(("eval_precision", "eval_recall", "eval_f1"), tally.rates(), strict=True))
    return Scores(metrics, tally.table("type"))


def _no_effect(option: str, reason: str) -> UserError:
    return UserError(f"--{option} has no effect, because {reason}. Leave the flag out.")


def _lexicon_of(description: Description) -> LexiconConfig | None:
    return head.lexicon if isinstance(head := description.settings.head, TaggerConfig) else None

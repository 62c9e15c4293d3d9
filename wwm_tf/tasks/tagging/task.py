"""A tagger's rows, loss and entities. A long sentence is read in windows and decoded whole."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.crf import Chain, Crf
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import TaggerConfig
from wwm_tf.modeling.tagger import character_counts
from wwm_tf.results import NamedEntity
from wwm_tf.runtime.predictor import Outputs, like_lengths
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.fine_tuning.task import Decoder, FineTuningTask
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.lexicons import MATCHES_A_TOKEN, SentenceMatches
from wwm_tf.tasks.tagging.sentences import TaggedSentence
from wwm_tf.text import inputs
from wwm_tf.text.tags import Entity, TagSet
from wwm_tf.text.tokenizer import Tokens

_DECODED_AT_ONCE = 32_768  # Characters, padding included.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Windows:
    """How one sentence is divided among windows."""

    characters: TaggedCharacters
    owned: list[slice]  # For each window, those of its characters that no other window sees better.


class TaggingTask(FineTuningTask[TaggedSentence, list[Entity]]):
    def __init__(self, description: Description, head: TaggerConfig, execution: Execution = PLAIN) -> None:
        super().__init__(description, head, execution)
        self._tags = TagSet(head.labels, is_strict=not head.tags_tokens)
        self._has_crf = head.head != "softmax"
        self._has_character_loss = head.has_character_loss or not self._has_crf
        self._tags_tokens = head.tags_tokens
        self._lexicon = description.lexicon if head.lexicon else None
        if self._lexicon and self._lexicon.vectors is not None:
            self.model.lexicon.words.given.assign(self._lexicon.vectors)

    @functools.cached_property
    def crf(self) -> Crf:
        """A quantised model sets it."""
        return self.model.crf

    def encode(
        self, examples: Sequence[TaggedSentence], for_training: bool = False
    ) -> tuple[Rows, Decoder[list[Entity]]]:
        sentences: list[_Windows] = []
        return Rows(self._rows(examples, sentences)), functools.partial(self._decode, sentences)

    def row_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(character_counts(batch), tf.float32)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        emissions, lengths = self.model(batch, keys), character_counts(batch)
        width = tf.shape(emissions)[1]
        tags = batch["tag_ids"][:, :width]
        losses = []
        if self._has_character_loss:
            each = tf.nn.sparse_softmax_cross_entropy_with_logits(tags, emissions)
            losses.append(tf.reduce_sum(each * tf.sequence_mask(lengths, width, tf.float32), axis=1))
        if self._has_crf:
            # A window may begin or end inside an entity, where the scores for a sentence's edges do not hold.
            chain = self.crf.chain()
            starts, ends = (tf.cast(batch[name], tf.float32)[:, None] for name in ("is_first", "is_last"))
            chain = chain._replace(starts=starts * chain.starts, ends=ends * chain.ends)
            losses.append(-chain.log_likelihood(emissions, lengths, tags))
        padding = [[0, 0], [0, tf.shape(batch["tag_ids"])[1] - width], [0, 0]]  # So that replicas agree in shape.
        return {"loss": tf.add_n(losses), "emissions": tf.pad(emissions, padding)}

    def predictions(self, batch: Batch) -> Batch:
        return {"emissions": self.model(batch)}

    def _rows(self, examples: Sequence[TaggedSentence], sentences: list[_Windows]) -> Iterator[dict[str, Any]]:
        """Also notes each sentence's windows in `sentences`."""
        room = self.max_length - 2
        overlap, lost = room // 4, 0
        for example, (tokens, characters, firsts) in zip(examples, self._tokenized(examples), strict=True):
            tag_ids = self._tags.ids(characters.from_text(example.entities or ()), len(characters))
            starts = inputs.window_starts(len(tokens), room, room - overlap)
            borders = [0, *firsts.searchsorted([start + overlap // 2 for start in starts[1:]]), len(firsts)]
            sentences.append(_Windows(characters, []))
            matches = SentenceMatches.of(self._lexicon, example.text) if self._lexicon else None
            for start, (first_owned, end_owned) in zip(starts, itertools.pairwise(borders), strict=True):
                first, end = firsts.searchsorted([start, start + room])
                sentences[-1].owned.append(slice(first_owned - first, end_owned - first))
                yield {
                    **inputs.joined(self.tokenizer.vocabulary, tokens[start : start + room]),
                    "character_positions": firsts[first:end] - start + 1,
                    "tag_ids": tag_ids[first:end],
                    "is_first": first == 0,
                    "is_last": end == len(firsts),
                    **(matches.features(first, end, self.max_length) if matches else {}),
                }
            lost += int(matches.is_lost.sum()) if matches else 0
        if lost:
            _log.warning(
                f"{lost:,} matches of the lexicon go unused: they fit in no window, or are the shortest in a window "
                f"with over {MATCHES_A_TOKEN * self.max_length:,}. A larger --max_seq_length keeps more."
            )

    def _tokenized(self, examples: Sequence[TaggedSentence]) -> Iterator[tuple[Tokens, TaggedCharacters, np.ndarray]]:
        """Yields each sentence's tokens, the units that get a tag, and the index of each unit's first token."""
        texts = [example.text for example in examples]
        if self._tags_tokens:
            for text, tokens in zip(texts, self.tokenizer.tokenize_each(texts), strict=True):
                yield tokens, TaggedCharacters(text, *tokens.spans.T), np.arange(len(tokens))
        else:
            for text, tokens in zip(texts, self.tokenizer.tokenize_characters(texts), strict=True):
                characters = TaggedCharacters.of(text)
                yield tokens, characters, tokens.spans[:, 0].searchsorted(characters.offsets)

    def _decode(self, sentences: Sequence[_Windows], outputs: Sequence[Outputs]) -> list[list[Entity]]:
        rows = iter(outputs)
        emissions = [np.concatenate([next(rows)["emissions"][part] for part in item.owned]) for item in sentences]
        if self._has_crf:
            paths = _best_paths(Chain(*map(np.asarray, self.crf.chain())), emissions)
        else:
            paths = [scores.argmax(axis=1).tolist() for scores in emissions]
        return [
            sentence.characters.to_text(self._tags.entities(path))
            for sentence, path in zip(sentences, paths, strict=True)
        ]


def with_texts(entities: Sequence[Entity], sentence: str) -> list[NamedEntity]:
    return [NamedEntity(item.start, item.end, item.type, sentence[item.start : item.end]) for item in entities]


def _best_paths(chain: Chain, emissions: Sequence[np.ndarray]) -> list[list[int]]:
    """Decodes sentences of like length together."""
    paths: dict[int, list[int]] = {}
    tags, all_lengths = len(chain.transitions), np.array([*map(len, emissions)], np.int32)
    for chosen in like_lengths(all_lengths, lambda longest: max(_DECODED_AT_ONCE // max(longest, 1), 1)):
        lengths = all_lengths[chosen]
        width = max(lengths[0], 1)
        grid = np.zeros([len(chosen), width, tags], np.float32)
        grid[np.arange(width) < lengths[:, None]] = np.concatenate([emissions[number] for number in chosen])
        with tf.device("CPU:0"):
            best = _viterbi(tags)(*chain, grid, lengths).numpy()
        paths |= {number: path[:length].tolist() for number, path, length in zip(chosen, best, lengths, strict=True)}
    return [paths[number] for number in range(len(emissions))]


@functools.cache
def _viterbi(tags: int) -> Any:
    def decode(
        transitions: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor, grid: tf.Tensor, lengths: tf.Tensor
    ) -> tf.Tensor:
        return Chain(transitions, starts, ends).best_paths(grid, lengths)[0]

    shapes = ([tags, tags], [tags], [tags], [None, None, tags])
    return tf.function(decode, [*map(tf.TensorSpec, shapes), tf.TensorSpec([None], tf.int32)], autograph=False)

"""Encodes sentences for a tagger, and turns its scores into entities. A long sentence is read in windows."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.processor import Decoder
from wwm_tf.tasks.tagging import viterbi
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.head import MATCH_FEATURES, PointerConfig, TaggerConfig
from wwm_tf.tasks.tagging.lexicon.building import MATCHES_PER_TOKEN, SentenceMatches
from wwm_tf.tasks.tagging.pointer.processor import PointerProcessor
from wwm_tf.tasks.tagging.sentence_processor import SentenceProcessor, Tokenized
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text import inputs
from wwm_tf.text.tags import Entity, TagSet

_log = logging.getLogger(__name__)

# A sentence's characters and, for each window, the slice of its characters that have the most context there.
type _Windows = tuple[TaggedCharacters, list[slice]]


class TaggingProcessor(SentenceProcessor[TaggerConfig]):
    def __init__(self, description: Description, read_weight: Callable[[str], np.ndarray]) -> None:
        super().__init__(description, read_weight)
        self._tags = TagSet(self.head.labels, is_strict=not self.head.tags_tokens)
        self._lexicon = description.head_data if self.head.lexicon else None

    @property
    def input_features(self) -> list[str]:
        features = [*super().input_features, *(MATCH_FEATURES if self._lexicon else ())]
        return [*features, "bigram_ids"] if self._lexicon and not self.description.config.is_bert else features

    def encode(self, examples: Sequence[TaggedSentence], for_training: bool = False) -> tuple[Rows, Decoder[Any]]:
        sentences: list[_Windows] = []
        return Rows(self._rows(examples, sentences)), functools.partial(self._decode, sentences)

    def _rows(self, examples: Sequence[TaggedSentence], sentences: list[_Windows]) -> Iterator[dict[str, Any]]:
        """Yields the windows, and appends to `sentences` how each sentence was divided among them."""
        room = self.max_length - 2
        overlap, lost = room // 4, 0
        for example, (tokens, characters, firsts) in zip(examples, self._tokenized(examples), strict=True):
            tag_ids = self._tags.ids(characters.from_text(example.entities or ()), len(characters))
            starts = inputs.window_starts(len(tokens), room, room - overlap)
            borders = [0, *firsts.searchsorted([start + overlap // 2 for start in starts[1:]]), len(firsts)]
            sentences.append((characters, owned := list[slice]()))
            matches = SentenceMatches(self._lexicon, example.text) if self._lexicon else None
            for start, (first_owned, end_owned) in zip(starts, itertools.pairwise(borders), strict=True):
                first, end = firsts.searchsorted([start, start + room])
                owned.append(slice(first_owned - first, end_owned - first))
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
                f"with over {MATCHES_PER_TOKEN * self.max_length:,}. A larger --max_seq_length keeps more."
            )

    def _tokenized(self, examples: Sequence[TaggedSentence]) -> Iterator[Tokenized]:
        if not self.head.tags_tokens:
            yield from self.by_character(examples)
            return
        texts = [example.text for example in examples]
        for text, tokens in zip(texts, self.tokenizer.tokenize_each(texts), strict=True):
            yield tokens, TaggedCharacters(text, *tokens.spans.T), np.arange(len(tokens))

    def _decode(self, sentences: Sequence[_Windows], outputs: Sequence[Outputs]) -> list[list[Entity]]:
        rows = iter(outputs)
        emissions = [np.concatenate([next(rows)["emissions"][part] for part in owned]) for _, owned in sentences]
        if self.head.has_crf:
            learnt = (self.read_weight(f"crf/{name}") for name in ("transitions", "start_scores", "end_scores"))
            paths = viterbi.best_paths(emissions, *map(np.add, learnt, viterbi.penalties(self.head.labels)))
        else:
            paths = [scores.argmax(axis=1).tolist() for scores in emissions]
        entities = map(self._tags.entities, paths)
        return [characters.to_text(found) for (characters, _), found in zip(sentences, entities, strict=True)]


def for_head(description: Description, read_weight: Callable[[str], np.ndarray]) -> SentenceProcessor[Any]:
    kind = PointerProcessor if isinstance(description.settings.head, PointerConfig) else TaggingProcessor
    return kind(description, read_weight)

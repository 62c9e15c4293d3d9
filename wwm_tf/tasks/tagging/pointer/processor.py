"""Encodes sentences for GlobalPointer, and turns its best spans into entities."""

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.tasks.processor import Decoder
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.head import PointerConfig
from wwm_tf.tasks.tagging.pointer.windows import Windows
from wwm_tf.tasks.tagging.sentence_processor import SentenceProcessor
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text import inputs
from wwm_tf.text.tags import Entity

_log = logging.getLogger(__name__)

type _Divided = tuple[TaggedCharacters, Windows]


class PointerProcessor(SentenceProcessor[PointerConfig]):
    def encode(self, examples: Sequence[TaggedSentence], for_training: bool = False) -> tuple[Rows, Decoder[Any]]:
        sentences: list[_Divided] = []
        return Rows(self._rows(examples, sentences)), functools.partial(self._decode, sentences)

    def _rows(self, examples: Sequence[TaggedSentence], sentences: list[_Divided]) -> Iterator[dict[str, Any]]:
        """Yields the windows, and appends to `sentences` how each sentence was divided among them."""
        room, type_ids = self.max_length - 2, {name: index for index, name in enumerate(self.head.labels)}
        lost = []
        for example, (tokens, characters, first_tokens) in zip(examples, self.by_character(examples), strict=True):
            windows = Windows.over(first_tokens, room, self.head.longest_entity)
            sentences.append((characters, windows))
            held: list[list[Entity]] = [[] for _ in windows.firsts]
            for entity in characters.spans(item for item in example.entities or () if item.type in type_ids):
                if not (holding := windows.holding(entity.start, entity.end)):
                    lost.append(example.place)
                for window in holding:
                    held[window].append(entity)
            for first, end, entities in zip(windows.firsts, windows.ends, held, strict=True):
                start = first_tokens[first] if first else 0
                yield {
                    **inputs.joined(self.tokenizer.vocabulary, tokens[start : start + room]),
                    "character_positions": first_tokens[first:end] - start + 1,
                    "entity_types": [type_ids[entity.type] for entity in entities],
                    "entity_starts": [entity.start - first for entity in entities],
                    "entity_ends": [entity.end - first for entity in entities],  # Only padding ends at zero.
                }
        if lost:
            _log.warning(
                f"{lost[0]}: this is the first of {len(lost):,} entities that are too long for a window of "
                f"--max_seq_length={self.max_length} tokens, so they cannot be learnt or found."
            )

    def _decode(self, sentences: Sequence[_Divided], outputs: Sequence[Outputs]) -> list[list[Entity]]:
        rows, decoded = iter(outputs), []
        for characters, windows in sentences:
            kept = [
                entity
                for window, (first, end) in enumerate(zip(windows.firsts, windows.ends, strict=True))
                for entity in self._entities(next(rows), first, end)
                if windows.judge_of(entity.start, entity.end) == window
            ]
            decoded.append(characters.to_text(sorted(kept)))
        return decoded

    def _entities(self, row: Outputs, first: int, end: int) -> Iterator[Entity]:
        for start, rank in np.argwhere(row["best_scores"][: end - first] > 0).tolist():
            last, kind = divmod(int(row["best_spans"][start, rank]), len(self.head.labels))
            yield Entity(first + start, first + last + 1, self.head.labels[kind])

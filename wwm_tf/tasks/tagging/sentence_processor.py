"""The base class of the processors that find entities, whether by tags or by spans."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from wwm_tf.results import NamedEntity
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence
from wwm_tf.text.tags import Entity
from wwm_tf.text.tokens import Tokens

# A sentence's tokens, the units that an entity is made of, and the index of each unit's first token.
type Tokenized = tuple[Tokens, TaggedCharacters, np.ndarray]


class SentenceProcessor[Head](Processor[TaggedSentence, list[Entity], Head]):
    result_keys = ("entities",)

    @property
    def input_features(self) -> list[str]:
        return [*super().input_features, "character_positions"]

    def example(self, text: str, second_text: str = "") -> TaggedSentence:
        return TaggedSentence(text)

    def result(self, example: TaggedSentence, prediction: list[Entity]) -> list[NamedEntity]:
        return with_texts(prediction, example.text)

    def result_values(self, result: list[NamedEntity]) -> Iterable[Any]:
        return [list(map(vars, result))]

    def by_character(self, examples: Sequence[TaggedSentence]) -> Iterator[Tokenized]:
        texts = [example.text for example in examples]
        for text, tokens in zip(texts, self.tokenizer.tokenize_characters(texts), strict=True):
            characters = TaggedCharacters.of(text)
            yield tokens, characters, tokens.spans[:, 0].searchsorted(characters.offsets)


def with_texts(entities: Sequence[Entity], sentence: str) -> list[NamedEntity]:
    return [NamedEntity(item.start, item.end, item.type, sentence[item.start : item.end]) for item in entities]

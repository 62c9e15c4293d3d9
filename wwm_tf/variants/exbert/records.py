"""exBERT's records, in which each added word is one token."""

import dataclasses
from typing import Any, Self

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.variant import among
from wwm_tf.pretraining.records.variant_hooks import RecordHooks
from wwm_tf.text.tokens import Annotator
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.exbert.added_words import WordJoiner, chinese_words
from wwm_tf.variants.exbert.options import RECIPES
from wwm_tf.variants.exbert.variant import ExBert


@dataclasses.dataclass(frozen=True)
class JoinedRecords(RecordHooks):
    joins_words: bool | None = None  # It is None if the vocabulary has no Chinese words.

    @classmethod
    def for_creation(cls, options: Any, vocabulary: Vocabulary, config: BertConfig | None) -> Self:
        if not chinese_words(vocabulary):
            return cls()
        existing = among(config.variants if config else (), ExBert)
        return cls(existing.joins_words if existing else options.recipe in RECIPES)

    def annotator(self, vocabulary: Vocabulary, do_lower_case: bool) -> Annotator | None:
        return WordJoiner(vocabulary, do_lower_case) if self.joins_words else None

    def check_fit(self, records_name: str, description: Description, recipe: str | None) -> None:
        model_joins_words = description.variant(ExBert).joins_words
        if model_joins_words and self.joins_words is False:
            raise UserError(f"{records_name}: cuts the added words into characters. Make it with --recipe=exbert.")
        if self.joins_words and not model_joins_words:
            raise UserError(f"{records_name}: has whole words as tokens, which {description.name} does not read.")


HOOKS = JoinedRecords

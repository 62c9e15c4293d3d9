"""ChineseBERT's records, which hold each token's pinyin."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.variant import among
from wwm_tf.pretraining.masking import MaskingStep
from wwm_tf.pretraining.records.variant_hooks import Features, RecordHooks
from wwm_tf.text import pinyin
from wwm_tf.text.tokens import Annotator
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.chinesebert.options import RECIPES
from wwm_tf.variants.chinesebert.reading import PinyinReader, after_masking
from wwm_tf.variants.chinesebert.variant import ChineseBert


@dataclasses.dataclass(frozen=True)
class PinyinRecords(RecordHooks):
    has_pinyin: bool = False

    @classmethod
    def for_creation(cls, options: Any, vocabulary: Vocabulary, config: BertConfig | None) -> Self:
        return cls(options.recipe in RECIPES or bool(config and among(config.variants, ChineseBert)))

    @classmethod
    def for_features(cls, names: Collection[str]) -> Self:
        return cls("pinyin_ids" in names)

    def annotator(self, vocabulary: Vocabulary, do_lower_case: bool) -> Annotator | None:
        return PinyinReader(marks_phrases=True) if self.has_pinyin else None

    def masking_step(self, vocabulary: Vocabulary) -> MaskingStep | None:
        return functools.partial(after_masking, pinyin.first_readings(vocabulary)) if self.has_pinyin else None

    def features(self, is_masked: bool) -> dict[str, int]:
        if not self.has_pinyin:
            return {}
        return {"pinyin_ids": len(pinyin.SYLLABLES)} | ({} if is_masked else {"phrase_mask": 2})

    def describe(self, example: Features, written: Callable[[np.ndarray], str]) -> Iterator[str]:
        if self.has_pinyin:
            yield f"sound: {' '.join(pinyin.SYLLABLES[number] or '-' for number in example['pinyin_ids'])}"

    def check_fit(self, records_name: str, description: Description, recipe: str | None) -> None:
        if description.variant(ChineseBert) and not self.has_pinyin:
            raise UserError(f"{records_name}: has no pinyin for ChineseBERT. Make it with --recipe=chinesebert.")


HOOKS = PinyinRecords

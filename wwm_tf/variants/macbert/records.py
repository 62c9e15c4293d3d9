"""MacBERT's records. They have Google's features, but other masks and other pairs."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import FlagError, UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining.create.similar_words import check_word_files
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.records.variant_hooks import Features, RecordHooks, Transform
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.macbert.correction import Correction
from wwm_tf.variants.macbert.options import RECIPES


@dataclasses.dataclass(frozen=True)
class CorrectionRecords(RecordHooks):
    is_macbert: bool = False

    @classmethod
    def for_creation(cls, options: Any, vocabulary: Vocabulary, config: BertConfig | None) -> Self:
        if is_macbert := options.recipe in RECIPES:
            check_word_files(options)
        return cls(is_macbert)

    def masker(self, options: Any, store: TokenStore, vocabulary: Vocabulary, usual: Masking) -> Transform | None:
        return Correction.of(options, store, vocabulary, usual).apply if self.is_macbert else None

    @property
    def swaps_segments(self) -> bool:
        return self.is_macbert

    @property
    def replacement_name(self) -> str | None:
        return "part of a similar or random word" if self.is_macbert else None

    def describe(self, example: Features, written: Callable[[np.ndarray], str]) -> Iterator[str]:
        if self.is_macbert and len(positions := example["masked_lm_positions"]):
            ngrams = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1)
            pairs = (
                (written(example["original_ids"][ngram]), written(example["input_ids"][ngram])) for ngram in ngrams
            )
            yield f"masks: {'  '.join(f'{original}→{shown}' for original, shown in pairs)}"

    def check_combined(self, others: Collection[RecordHooks]) -> None:
        if self.is_macbert and any(other.token_signs for other in others):
            raise FlagError("--recipe=macbert trains a plain BERT, without markers. Leave out --markers.")
        if self.is_macbert and any(other.features(is_masked=True) for other in others):
            raise FlagError("--recipe=macbert cannot train a model that reads pinyin. Pass another --vocab_file.")

    def check_fit(self, records_name: str, description: Description, recipe: str | None) -> None:
        if recipe in RECIPES and not self.is_macbert:
            raise UserError(
                f"{records_name}: was not made with --recipe={recipe}, or has lost its metadata file. Make the records "
                "with that recipe too."
            )

    def check_alike(self, other: Self, names: str) -> None:
        if self != other:
            raise UserError(f"Only one of {names} was made with --recipe=macbert. Create both alike.")


HOOKS = CorrectionRecords

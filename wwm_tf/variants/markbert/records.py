"""MarkBERT's records: markers after the words, and replaced words for them to detect."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Self

import numpy as np

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import FlagError, UserError
from wwm_tf.io import files, hub
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining.create import blocks
from wwm_tf.pretraining.create.similar_words import check_word_files
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.records.variant_hooks import Features, RecordHooks, Transform
from wwm_tf.text import segmenters
from wwm_tf.text.tokens import Annotator
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.inserter import MarkerInserter
from wwm_tf.variants.markbert.marker_mix import MarkerMix
from wwm_tf.variants.markbert.markers import PLAIN_MARKER, TAG_MARKERS, Markers
from wwm_tf.variants.markbert.options import MARKERS_OF_RECIPES
from wwm_tf.variants.markbert.replacements import CLASSES, replacement_tables
from wwm_tf.variants.markbert.variant import MarkBert

_UNMARKED_PROB = 0.3
_SIGNS = {PLAIN_MARKER: "|"} | {token: f"/{tag}|" for tag, token in TAG_MARKERS.items()}


@dataclasses.dataclass(frozen=True)
class MarkedRecords(RecordHooks):
    markers: Markers | None = None
    has_marker_labels: bool = False

    @classmethod
    def for_creation(cls, options: Any, vocabulary: Vocabulary, config: BertConfig | None) -> Self:
        usual = MARKERS_OF_RECIPES.get(options.recipe)
        if not (markers := MarkBert(Markers(usual) if usual else None).with_options(options, "").markers):
            return cls()
        markers.ids(vocabulary.ids)  # It refuses a vocabulary that lacks them.
        if markers.kind == "pos" and options.segmenter == "whitespace":
            raise FlagError("Part-of-speech markers need --segmenter=jieba or ltp.")
        if options.confusions != "none":
            check_word_files(options)
        markers = Markers(markers.kind, options.segmenter, _ltp_model(options), markers.words, options.user_words)
        return cls(markers, options.confusions != "none")

    @classmethod
    def for_features(cls, names: Collection[str]) -> Self:
        return cls(has_marker_labels="marker_labels" in names)

    def annotator(self, vocabulary: Vocabulary, do_lower_case: bool) -> Annotator | None:
        return MarkerInserter(self.markers, vocabulary) if self.markers else None

    def transform(self, options: Any, store: TokenStore, vocabulary: Vocabulary) -> Transform | None:
        if not self.markers:
            return None
        ids = self.markers.ids(vocabulary.ids)
        if not any(np.isin(blocks.ids_of(store.block(index)), ids).any() for index in range(store.blocks)):
            raise UserError(f"{options.input_file}: holds no word of --marked_words_file, so it would get no marker.")
        tables = replacement_tables(options, store, vocabulary, ids) if self.has_marker_labels else ()
        unmarked_prob = _UNMARKED_PROB if options.unmarked_prob is None else options.unmarked_prob
        return MarkerMix(ids, unmarked_prob, options.replaced_word_prob, tables).apply

    def features(self, is_masked: bool) -> dict[str, int]:
        return {"marker_labels": len(CLASSES) + 1} if self.has_marker_labels else {}

    def count(self, features: Features) -> dict[str, int]:
        labels = features.get("marker_labels", 0)
        return {"sound-alikes put in": int(np.sum(labels == 2)), "synonyms put in": int(np.sum(labels == 3))}

    @property
    def token_signs(self) -> Mapping[str, str]:
        return _SIGNS if self.markers else {}

    def describe(self, example: Features, written: Callable[[np.ndarray], str]) -> Iterator[str]:
        for label, name in enumerate(CLASSES, 1):
            if ends := np.flatnonzero(example.get("marker_labels", 0) == label).tolist():
                texts = (written(example["original_ids"][:end]) for end in ends)
                words = (re.split(r"\||\[CLS\]|\[SEP\]", text)[-1] for text in texts)
                yield f"scored as {name.replace('_', '-')}: {' '.join(words)}"

    def check_combined(self, others: Collection[RecordHooks]) -> None:
        if self.has_marker_labels and any("pinyin_ids" in other.features(is_masked=True) for other in others):
            raise FlagError("Pinyin would give the replaced words away. Pass --confusions=none.")

    def check_fit(self, records_name: str, description: Description, recipe: str | None) -> None:
        if recipe in MARKERS_OF_RECIPES and not self.markers:
            raise UserError(f"{records_name}: has no markers. Make the records with --recipe={recipe} too.")

    def check_alike(self, other: Self, names: str) -> None:
        if self.markers != other.markers:
            raise UserError(f"{names} differ in their markers. Create both alike.")
        if self.has_marker_labels != other.has_marker_labels:
            raise UserError(f"Only one of {names} has replaced words. Create both alike.")

    def trained(self, description: Description) -> Description:
        return description.with_variant(MarkBert(self.markers)) if self.markers else description

    def extra_head(self, config: BertConfig) -> Any:
        return MarkBert.extra_head(config) if self.has_marker_labels else None


HOOKS = MarkedRecords


def _ltp_model(options: Any) -> str | None:
    """Returns the path of the LTP model to save in the settings. A model's folder must never name a download."""
    name = options.ltp_model
    if options.segmenter != "ltp" or (name == segmenters.PUBLISHED_LTP_MODEL and hub.is_name(name)):
        return None
    if not files.exists(name):
        raise FlagError("With markers, --ltp_model must be a local folder, or be left out.")
    return files.canonical(name)

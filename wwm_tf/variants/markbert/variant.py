"""MarkBERT's hooks for a model. They change only the text, because its encoder is a plain BERT."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

from wwm_tf.errors import UserError
from wwm_tf.io import staging
from wwm_tf.modeling.variant import Variant
from wwm_tf.options import Need, require
from wwm_tf.variants.markbert.markers import MAX_MARKED_WORDS, PLAIN_MARKER, TAG_MARKERS, Markers
from wwm_tf.variants.markbert.options import RECIPES, MarkedRecordOptions, MarkerOptions

if TYPE_CHECKING:
    import numpy as np

    from wwm_tf.text.tokens import Annotator
    from wwm_tf.text.vocabulary import Vocabulary

_NOTE_FILE, _WORDS_FILE = "MARKERS.md", "MARKERS_user_dict.txt"


@dataclasses.dataclass(frozen=True)
class MarkBert(Variant):
    markers: Markers | None = None

    name = "MarkBERT"
    options = (MarkerOptions, MarkedRecordOptions)
    recipes = RECIPES
    length_factor = 2
    head_scopes: ClassVar = {"cls/replaced_word/": "head for replaced words"}
    head_file = "replaced_word_head.safetensors"
    obstacle = "The head was trained on text with word markers, which no tokenizer of transformers inserts"

    @property
    def identity(self) -> dict[str, Any]:
        return {"markers": self.markers.kind if self.markers else "none"}

    def with_options(self, options: Any, model_name: str) -> Self:
        from wwm_tf.readers.word_lists import read_word_list

        markers = None if options.markers == "none" else self.markers
        if options.markers not in (None, "none"):
            kept = markers or Markers()
            markers = Markers(options.markers, words=kept.words, user_dict=kept.user_dict)
        require(options, "marked_words_file", Need("markers, such as --markers=plain", lambda _: markers))
        if markers and (path := options.marked_words_file):
            if len(words := read_word_list(options.word_list(path)).words) > MAX_MARKED_WORDS:
                raise UserError(f"{path}: has {len(words):,} words. The limit is {MAX_MARKED_WORDS:,}.")
            markers = dataclasses.replace(markers, words=tuple(words))
        return type(self)(markers)

    def annotator(self, vocabulary: "Vocabulary", do_lower_case: bool, may_join: bool) -> "Annotator | None":
        from wwm_tf.variants.markbert.inserter import MarkerInserter

        markers = self.markers
        if markers and markers.segmenter == "whitespace":  # Unlike the corpus, later text has no spaces between words.
            markers = dataclasses.replace(markers, segmenter="jieba")
        return MarkerInserter(markers, vocabulary) if markers else None

    def inserted_ids(self, vocabulary: "Vocabulary") -> list[int]:
        return self.markers.ids(vocabulary.ids) if self.markers else []

    @classmethod
    def extra_head(cls, config: Any) -> Any:
        from wwm_tf.variants.markbert.detection import ReplacedWordHead

        return ReplacedWordHead(config)

    def write_bundle(
        self, folder: str, config: dict[str, Any], vocabulary: "Vocabulary", tensors: "dict[str, np.ndarray]"
    ) -> str:
        assert self.markers
        staging.write(os.path.join(folder, _NOTE_FILE), _note_on(self.markers))
        if self.markers.user_dict:
            staging.write(os.path.join(folder, _WORDS_FILE), "\n".join([*self.markers.user_dict.words(), ""]))
        return f"The model expects a marker after each word, which its tokenizer does not add. See {_NOTE_FILE}."


VARIANT = MarkBert


def _note_on(marking: Markers) -> str:
    which = "each word that is listed under `markers` in `wwm_tf.json`" if marking.words else "each word"
    note = (
        f"# Markers\n\nThis is a plain BERT that was trained with a marker token after {which}, the last included. "
        f"The words came from {marking.segmenter}. Insert the markers by id, because the tokenizer may split them:\n\n"
        "```python\nids = [tokenizer.cls_token_id]\nfor word in words:\n"
        "    ids += tokenizer.encode(word, add_special_tokens=False)\n"
        f'    ids.append(tokenizer.convert_tokens_to_ids("{PLAIN_MARKER}"))\n'
        "ids.append(tokenizer.sep_token_id)\n```\n\n"
        "Leave the markers' positions out when you read tags or answers. A tagger takes each character by itself.\n"
    )
    if marking.user_dict:
        note += (
            f"\nEach word of `{_WORDS_FILE}` counted as one word, in either script, however the segmenter cut it. "
            "Where such words overlapped, the leftmost one was taken, and the longest of those.\n"
        )
    if marking.kind == "pos":
        listed = ", ".join(f"{tag} `{token}`" for tag, token in TAG_MARKERS.items())
        note += f"\nThese Chinese Treebank tags have their own markers, which replace that one: {listed}.\n"
    return note

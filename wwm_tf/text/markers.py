"""MarkBERT's markers: a token after each word, which may also tell its part of speech."""

import dataclasses
import os

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.text import characters, parts_of_speech, segmenters
from wwm_tf.text.matcher import Matcher, ranges
from wwm_tf.text.tokenizer import Tokens
from wwm_tf.text.vocabulary import Vocabulary

PLAIN_MARKER = "[unused1]"
TAG_MARKERS = {tag: f"[unused{6 + index}]" for index, tag in enumerate(parts_of_speech.TAGS)}
MAX_MARKED_WORDS = 200_000  # The list is kept in every side file.
_NO_MARKER = -1
_is_letter = characters.CharacterTable(lambda character: character.isalpha() and not characters.is_ideograph(character))


@dataclasses.dataclass(frozen=True)
class Markers:
    kind: str = "plain"  # Or "pos".
    segmenter: str = "jieba"
    ltp_model: str | None = None  # A local folder or file. None is for the published model.
    words: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # If there are any, only they are marked.

    def ids(self, vocabulary: Vocabulary) -> list[int]:
        """The plain marker comes first."""
        tokens = [PLAIN_MARKER, *(TAG_MARKERS.values() if self.kind == "pos" else ())]
        if missing := [token for token in tokens if token not in vocabulary.ids]:
            raise UserError(f"The vocabulary lacks {missing[0]}, which {self.kind} markers need.")
        return [vocabulary.ids[token] for token in tokens]

    def for_raw_text(self) -> "Markers":
        """A corpus may come cut by spaces, but what the model reads afterwards does not."""
        return dataclasses.replace(self, segmenter="jieba") if self.segmenter == "whitespace" else self


class MarkerInserter:
    def __init__(self, markers: Markers, vocabulary: Vocabulary) -> None:
        self._markers = markers
        self._ids = dict(zip([None, *TAG_MARKERS], markers.ids(vocabulary), strict=False))
        if markers.ltp_model and not os.path.exists(markers.ltp_model):
            raise UserError(
                f"{markers.ltp_model}: the LTP model that placed the markers is gone. Put it back, or "
                f"fine-tune with --markers={markers.kind} to have jieba place them."
            )
        ltp_model = markers.ltp_model or segmenters.PUBLISHED_LTP_MODEL
        is_ltp = markers.segmenter == "ltp"
        self._cut = segmenters.load(markers.segmenter, segmenters.find_ltp_model(ltp_model) if is_ltp else None)
        self._tag = segmenters.load_tagger(markers.segmenter, ltp_model) if markers.kind == "pos" else None
        self._listed = Matcher(map(characters.folded, markers.words)) if markers.words else None

    def __call__(self, text: str, tokens: Tokens) -> Tokens:
        """A marker has the span of the token before it, so that spans stay in order and lead to real tokens first."""
        starts, marker_ids = self._words(text)
        heads = np.maximum.accumulate(np.where(tokens.is_suffix, 0, tokens.spans[:, 0]))  # No word ends inside these.
        words = np.searchsorted(starts, heads, side="right") - 1
        begins_word, ends_word = np.diff(words, prepend=-2) != 0, np.diff(words, append=-2) != 0
        is_marked = ends_word & (marker_ids[words] != _NO_MARKER)
        sources = np.repeat(np.arange(len(tokens)), 1 + is_marked)
        is_marker = np.diff(sources, prepend=-1) == 0
        return Tokens(
            ids=np.where(is_marker, marker_ids[words[sources]], tokens.ids[sources]).astype(np.int32),
            spans=tokens.spans[sources],
            is_suffix=tokens.is_suffix[sources] | is_marker,
            is_marker=is_marker,
            begins_word=begins_word[sources] & ~is_marker,
        )

    def _words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Where each word starts, and its marker."""
        visible = characters.VisibleText.of(text)
        if self._tag:
            tagged = self._tag(visible.text)
            words = [word for word, _ in tagged]
            tags = parts_of_speech.treebank_tags(tagged, self._markers.segmenter)
            marker_ids = np.array([self._ids[tag] for tag in tags], np.int64)
        else:
            words = self._cut(visible.text)
            marker_ids = np.full(len(words), self._ids[None])
        starts = segmenters.starts_of(words, visible)
        if not self._listed or not words:
            return starts, marker_ids
        # A listed word is one word, however the segmenter cut it. Its last part tells its class.
        _, firsts, ends = self._listed(characters.folded(text)).T
        # AI is not in air: no word begins or ends between two letters.
        is_letter = np.pad(_is_letter(characters.to_codes(text)) > 0, 1)
        is_between = is_letter[:-1] & is_letter[1:]
        is_whole = ~is_between[firsts] & ~is_between[ends]
        firsts, ends = firsts[is_whole], ends[is_whole]
        inside = ranges(firsts + 1, ends - firsts - 1)
        merged = np.union1d(np.setdiff1d(starts, inside), [*firsts, *ends]).astype(np.int64)
        listed_ids = np.full(len(merged), _NO_MARKER)
        listed_ids[merged.searchsorted(firsts)] = marker_ids[starts.searchsorted(ends) - 1]
        return merged, listed_ids

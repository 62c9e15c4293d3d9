"""Inserts a marker after each word of a text."""

import os

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.text import characters, segmenters
from wwm_tf.text.matcher import Matcher, ranges
from wwm_tf.text.tokens import Annotator, Tokens
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.markbert.markers import TAG_MARKERS, Markers, treebank_tags

_NO_MARKER = -1
_is_letter = characters.CharacterTable(lambda character: character.isalpha() and not characters.is_ideograph(character))


class MarkerInserter(Annotator):
    def __init__(self, markers: Markers, vocabulary: Vocabulary) -> None:
        self._segmenter, self._user_dict = markers.segmenter, markers.user_dict
        self._ids = dict(zip([None, *TAG_MARKERS], markers.ids(vocabulary.ids), strict=False))
        if markers.ltp_model and not os.path.exists(markers.ltp_model):
            raise UserError(
                f"{markers.ltp_model}: the LTP model that placed the markers is gone. Restore it, or "
                f"fine-tune with --markers={markers.kind} to have jieba place them."
            )
        ltp_model = markers.ltp_model or segmenters.PUBLISHED_LTP_MODEL
        is_ltp = markers.segmenter == "ltp"
        self._cut = segmenters.load(markers.segmenter, segmenters.find_ltp_model(ltp_model) if is_ltp else None)
        self._tag = segmenters.load_tagger(markers.segmenter, ltp_model) if markers.kind == "pos" else None
        self._listed = Matcher(map(characters.folded, markers.words)) if markers.words else None

    def annotate(self, text: str, tokens: Tokens) -> Tokens:
        """Gives a marker the span of the token before it, so spans stay sorted and a search finds that token first."""
        starts, marker_ids = self._words(text)
        # A ## piece stays in the word of the piece before it.
        heads = np.maximum.accumulate(np.where(tokens.is_suffix, 0, tokens.spans[:, 0]))
        words = np.searchsorted(starts, heads, side="right") - 1
        begins_word, ends_word = np.diff(words, prepend=-2) != 0, np.diff(words, append=-2) != 0
        is_marked = ends_word & (marker_ids[words] != _NO_MARKER)
        sources = np.repeat(np.arange(len(tokens)), 1 + is_marked)
        is_marker = np.diff(sources, prepend=-1) == 0
        return Tokens(
            ids=np.where(is_marker, marker_ids[words[sources]], tokens.ids[sources]).astype(np.int32),
            spans=tokens.spans[sources],
            is_suffix=tokens.is_suffix[sources] | is_marker,
            is_inserted=is_marker,
            begins_word=begins_word[sources] & ~is_marker,
        )

    def _words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Returns where each word starts, and the id of its marker."""
        visible = characters.VisibleText.of(text)
        if self._tag:
            tagged = self._tag(visible.text)
            words = [word for word, _ in tagged]
            marker_ids = np.array([self._ids[tag] for tag in treebank_tags(tagged, self._segmenter)], np.int64)
        else:
            words = self._cut(visible.text)
            marker_ids = np.full(len(words), self._ids[None])
        starts = segmenters.starts_of(words, visible)
        if not words:
            return starts, marker_ids
        own_insides = np.zeros(0, np.int64)
        if self._user_dict:
            _, firsts, ends = self._user_dict.find(text).T
            starts, marker_ids = _joined(starts, marker_ids, firsts, ends)
            own_insides = _insides(firsts, ends)
        if not self._listed:
            return starts, marker_ids
        _, firsts, ends = self._listed(characters.folded(text)).T
        # No word begins or ends between two letters, so "AI" is not found in "air".
        is_letter = np.pad(_is_letter(characters.to_codes(text)) > 0, 1)
        is_between = is_letter[:-1] & is_letter[1:]
        is_between[own_insides] = True  # Nor does one cut a word of the user's dictionary.
        is_whole = ~is_between[firsts] & ~is_between[ends]
        starts, marker_ids = _joined(starts, marker_ids, firsts[is_whole], ends[is_whole])
        return starts, np.where(np.isin(starts, firsts[is_whole]), marker_ids, _NO_MARKER)


def _insides(firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return ranges(firsts + 1, ends - firsts - 1)


def _joined(
    starts: np.ndarray, marker_ids: np.ndarray, firsts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Makes one word of each span, however the segmenter cut it. Its last part decides its part of speech."""
    joined = np.union1d(np.setdiff1d(starts, _insides(firsts, ends)), np.append(firsts, ends))
    return joined, marker_ids[np.append(starts.searchsorted(joined[1:]), len(starts)) - 1]

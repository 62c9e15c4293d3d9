"""MarkBERT's markers: a token after each word, which may also tell its part of speech."""

import dataclasses
from collections.abc import Mapping

from wwm_tf.errors import UserError
from wwm_tf.variants.markbert import parts_of_speech

PLAIN_MARKER = "[unused1]"
TAG_MARKERS = {tag: f"[unused{6 + index}]" for index, tag in enumerate(parts_of_speech.TAGS)}
MAX_MARKED_WORDS = 200_000  # The list is kept in every metadata file.


@dataclasses.dataclass(frozen=True)
class Markers:
    kind: str = "plain"  # Or "pos".
    segmenter: str = "jieba"
    ltp_model: str | None = None  # A local folder or file. None is for the published model.
    words: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # If there are any, only they are marked.

    def ids(self, token_ids: Mapping[str, int]) -> list[int]:
        """The plain marker comes first."""
        tokens = [PLAIN_MARKER, *(TAG_MARKERS.values() if self.kind == "pos" else ())]
        if missing := [token for token in tokens if token not in token_ids]:
            raise UserError(f"The vocabulary lacks {missing[0]}, which {self.kind} markers need.")
        return [token_ids[token] for token in tokens]

    def for_raw_text(self) -> "Markers":
        """A corpus may come cut by spaces, but what the model reads afterwards does not."""
        return dataclasses.replace(self, segmenter="jieba") if self.segmenter == "whitespace" else self

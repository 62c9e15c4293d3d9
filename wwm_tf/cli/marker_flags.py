"""The flags that say which markers a text gets."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli.flags import FlagError, flag
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile

if TYPE_CHECKING:
    from wwm_tf.text.markers import Markers


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarkerFlags:
    markers: str | None = flag(
        None,
        "MarkBERT's token after each word. pos tells the part of speech. By default, the recipe's or model's.",
        choices=["none", "plain", "pos"],
    )
    marked_words_file: str | None = flag(None, "A list of words. Only these get a marker.")
    word_list_encoding: str = flag("utf-8", "The encoding of word lists and synonyms. gb18030 also reads GBK.")

    def word_list(self, path: str) -> DataFile:
        return DataFile(path, self.word_list_encoding, "word_list_encoding")

    def chosen_markers(self, default: "Markers | None") -> "Markers | None":
        from wwm_tf.readers.word_lists import read_word_list
        from wwm_tf.text.markers import MAX_MARKED_WORDS, Markers

        if self.markers == "none":
            if self.marked_words_file:
                raise FlagError("--marked_words_file does not go with --markers=none.")
            return None
        markers = Markers(self.markers, words=default.words if default else ()) if self.markers else default
        if not self.marked_words_file:
            return markers
        words = read_word_list(self.word_list(self.marked_words_file)).words
        if len(words) > MAX_MARKED_WORDS:
            raise UserError(f"{self.marked_words_file}: has {len(words):,} words. The limit is {MAX_MARKED_WORDS:,}.")
        return dataclasses.replace(markers or Markers(), words=tuple(words))

"""The flags that say which markers a text gets."""

import dataclasses
from typing import TYPE_CHECKING

from wwm_tf.cli.flags import Need, given, require
from wwm_tf.cli.shared_flags import uncompared_flag
from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile

if TYPE_CHECKING:
    from wwm_tf.text.markers import Markers

_WORD_LIST_FLAGS = ("marked_words_file", "lexicon_file", "synonyms_file", "sound_alikes_file")
_WORD_LIST = Need("a flag that names a word list", given(*_WORD_LIST_FLAGS).is_met)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarkerFlags:
    markers: str | None = uncompared_flag(
        None,
        "MarkBERT's token after each word. pos tells the part of speech. By default, the recipe's or model's.",
        choices=["none", "plain", "pos"],
    )
    marked_words_file: str | None = uncompared_flag(None, "A list of words. Only these get a marker.")
    word_list_encoding: str = uncompared_flag(
        "utf-8", "The encoding of word lists and synonyms. gb18030 also reads GBK.", needs=_WORD_LIST
    )

    def word_list(self, path: str) -> DataFile:
        return DataFile(path, self.word_list_encoding, "word_list_encoding")

    def chosen_markers(self, default: "Markers | None") -> "Markers | None":
        from wwm_tf.readers.word_lists import read_word_list
        from wwm_tf.text.markers import MAX_MARKED_WORDS, Markers

        markers = None if self.markers == "none" else default
        if self.markers and self.markers != "none":
            markers = Markers(self.markers, words=default.words if default else ())
        require(self, "marked_words_file", Need("markers, such as --markers=plain", lambda _: markers))
        if not (markers and self.marked_words_file):
            return markers
        words = read_word_list(self.word_list(self.marked_words_file)).words
        if len(words) > MAX_MARKED_WORDS:
            raise UserError(f"{self.marked_words_file}: has {len(words):,} words. The limit is {MAX_MARKED_WORDS:,}.")
        return dataclasses.replace(markers, words=tuple(words))

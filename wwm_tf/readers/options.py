"""The options for reading a corpus and word lists."""

import dataclasses
from collections.abc import Collection

from wwm_tf.options import Need, given, option, uncompared_option
from wwm_tf.readers.corpus import Corpus, find_files
from wwm_tf.readers.corpus_layouts import LAYOUTS
from wwm_tf.readers.data_file import DataFile

_CORPUS = given("input_file")
_FIELDS = Need(
    "an --input_layout that has fields",
    lambda options: options.input_layout in ("auto", "json_lines", "table"),
)
_WORD_LIST_FLAGS = (
    "marked_words_file",
    "lexicon_file",
    "synonyms_file",
    "sound_alikes_file",
    "words_file",
    "user_dict",
)
_WORD_LIST = Need("a flag that names a word list", given(*_WORD_LIST_FLAGS).is_met)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusOptions:
    input_encoding: str = option("utf-8", "The corpus's encoding. For GBK or GB2312, pass gb18030.", needs=_CORPUS)
    input_layout: str = option(
        "auto",
        "How to read the files. " + "; ".join(f"{name}: {meaning}" for name, meaning in LAYOUTS.items()) + ".",
        choices=["auto", *LAYOUTS],
        needs=_CORPUS,
    )
    text_field: str | None = option(
        None,
        'The JSON field or table column that holds the text. By default, it is one with a usual name, such as "text".',
        needs=[_CORPUS, _FIELDS],
    )
    header: bool | None = option(
        None, "Whether a table's first row is a header. By default, this is detected.", needs=[_CORPUS, _FIELDS]
    )
    remove_markup: bool = option(True, "Remove HTML and Markdown markup from the corpus.", needs=_CORPUS)
    remove_duplicates: bool = option(True, "Keep only the first copy of a repeated document.", needs=_CORPUS)
    remove_boilerplate: bool = option(True, "Remove lines that recur as menus, headers or footers.", needs=_CORPUS)

    def corpus(self, patterns: str, excluded: Collection[str] = ()) -> Corpus:
        return Corpus(
            find_files(patterns, excluded),
            self.input_encoding,
            self.input_layout,
            self.text_field,
            header=self.header,
            remove_markup=self.remove_markup,
            remove_duplicates=self.remove_duplicates,
            remove_boilerplate=self.remove_boilerplate,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordListOptions:
    word_list_encoding: str = uncompared_option(
        "utf-8", "The encoding of word lists and synonyms. For GBK, pass gb18030.", needs=_WORD_LIST
    )

    def word_list(self, path: str) -> DataFile:
        return DataFile(path, self.word_list_encoding, "word_list_encoding")

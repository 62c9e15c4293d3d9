"""BERT's tokens, with what a variant adds to them: whole words, markers or pinyin."""

import dataclasses

from wwm_tf.text import pinyin
from wwm_tf.text.added_words import WordJoiner
from wwm_tf.text.markers import MarkerInserter, Markers
from wwm_tf.text.tokenizer import Tokenizer, Tokens
from wwm_tf.text.vocabulary import Vocabulary


class VariantTokenizer(Tokenizer):
    def __init__(
        self,
        vocabulary: Vocabulary,
        do_lower_case: bool,
        markers: Markers | None = None,
        reads_pinyin: bool = False,
        joins_words: bool = False,
    ) -> None:
        super().__init__(vocabulary, do_lower_case)
        self._join_words = WordJoiner(vocabulary, do_lower_case) if joins_words else None
        self._insert_markers = MarkerInserter(markers, vocabulary) if markers else None
        self._reads_pinyin = reads_pinyin

    def word_pieces(self, text: str) -> Tokens:
        tokens = super().word_pieces(text)
        return self._join_words(text, tokens) if self._join_words else tokens

    def annotated(self, text: str, tokens: Tokens) -> Tokens:
        if self._insert_markers:
            tokens = self._insert_markers(text, tokens)
        if not self._reads_pinyin:
            return tokens
        syllables, continues = pinyin.read(text)
        starts, ends = tokens.spans.T
        is_read = (ends - starts == 1) & ~tokens.is_suffix
        return dataclasses.replace(
            tokens, pinyin=syllables[starts] * is_read, continues_phrase=continues[starts] | tokens.is_suffix
        )

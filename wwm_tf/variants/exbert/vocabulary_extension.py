"""Finds a domain's words, and adds to a vocabulary those that its tokenizer can then produce."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np

from wwm_tf.errors import UserError, first_line
from wwm_tf.pretraining.words import sampling
from wwm_tf.pretraining.words.options import MIN_COUNT
from wwm_tf.readers.corpus import Corpus
from wwm_tf.text import characters
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import UNK, Vocabulary
from wwm_tf.variants.exbert.added_words import WordJoiner

_MAX_CHINESE_LENGTH = 8
_WORD_START = "\u2581"  # sentencepiece marks the start of a word with this.
_RUN = re.compile(r"([\u3400-\u9fff\U00020000-\U0002ceaf]{2,500})|([^\W\d_\u3400-\u9fff\U00020000-\U0002ceaf]{2,50})")


class Extender:
    def __init__(self, base: Vocabulary, base_size: int, do_lower_case: bool) -> None:
        """`base_size` is the number of rows in the model's embedding table. The new ids begin there."""
        entries = base.entries[: base.largest_id + 1]
        self._base_entries = entries + ("",) * (base_size - len(entries))
        self._base = Tokenizer(base, do_lower_case)

    def learn(self, corpus: Corpus, count: int, seed: int) -> list[str]:
        """Returns the entries that shorten a sample of the corpus most, the best first."""
        texts = sampling.sample(corpus, seed)
        unknown = {text[start:end] for text in texts for start, end in self._unknown_spans(text) if end == start + 1}
        pieces = _learn_pieces([self._normalized(text) for text in texts], count)
        candidates = self.usable([*pieces, *sorted(unknown)])
        tokenizer, first = self.tokenizer(candidates), len(self._base_entries)
        uses = sum(np.bincount(tokenizer.tokenize(text).ids, minlength=first + len(candidates)) for text in texts)
        savings = {
            entry: used * max(len(self._base.tokenize(entry.removeprefix("##"))) - 1, 1)
            for entry, used in zip(candidates, np.asarray(uses)[first:].tolist(), strict=True)
            if used >= MIN_COUNT
        }
        return self.usable(sorted(savings, key=savings.__getitem__, reverse=True)[:count])

    def usable(self, words: Iterable[str]) -> list[str]:
        """Returns the words as vocabulary entries, except those that the base has or that no text could produce."""
        entries = [entry for entry in dict.fromkeys(map(self._normalized, words)) if entry.split() == [entry]]
        entries = [entry for entry in entries if entry not in self._base.vocabulary.ids]
        tokenizer = self.tokenizer(entries)
        # A ## piece needs a prefix. A digit is safe, because no entry is a digit followed by letters.
        probes = tokenizer.tokenize_each(f"9{entry[2:]}" if entry.startswith("##") else entry for entry in entries)
        return [
            entry
            for entry, tokens in zip(entries, probes, strict=True)
            if tokens.ids[entry.startswith("##") :].tolist() == [tokenizer.vocabulary.ids[entry]]
        ]

    def tokenizer(self, entries: Iterable[str]) -> Tokenizer:
        vocabulary = Vocabulary((*self._base_entries, *entries))
        return Tokenizer(vocabulary, self._base.do_lower_case, [WordJoiner(vocabulary, self._base.do_lower_case)])

    def token_counts(self, corpus: Corpus, extended: Tokenizer) -> tuple[int, int]:
        """Returns the number of tokens in the whole corpus, with the base vocabulary and with the extended one."""
        before = after = 0
        for text in sampling.texts(corpus):
            before += len(self._base.tokenize(text))
            after += len(extended.tokenize(text))
        return before, after

    def _normalized(self, text: str) -> str:
        return self._base.normalize(characters.encodable(text))

    def _unknown_spans(self, text: str) -> list[list[int]]:
        tokens = self._base.tokenize(text)
        return tokens.spans[tokens.ids == self._base.vocabulary.ids[UNK]].tolist()


def _learn_pieces(texts: list[str], count: int) -> Iterator[str]:
    """Yields pieces in WordPiece's form. Chinese is not segmented, so words that no segmenter knows can be found."""
    import sentencepiece

    runs = [chinese or _WORD_START + letters for text in texts for chinese, letters in _RUN.findall(text)]
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(runs),
            model_writer=model,
            vocab_size=len(set().union(*runs)) + 2 * count + 8,  # Some pieces will be left out later.
            hard_vocab_limit=False,
            character_coverage=1.0,
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            normalization_rule_name="identity",
            max_sentencepiece_length=24,
            num_threads=2,  # Its result depends on this.
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(f"The corpus has too few words to learn from ({first_line(error)}).") from None
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    for piece in map(learnt.id_to_piece, range(learnt.vocab_size())):
        if piece.startswith(_WORD_START):
            yield piece[1:]
        elif not characters.is_ideograph(piece[0]):
            yield f"##{piece}"
        elif len(piece) <= _MAX_CHINESE_LENGTH:
            yield piece

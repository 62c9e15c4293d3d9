"""Makes one token of each Chinese word in a vocabulary. BERT's own rules would split these words into characters."""

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.matcher import Matcher, ranges
from wwm_tf.text.tokens import Annotator, Tokens
from wwm_tf.text.vocabulary import Vocabulary


def chinese_words(vocabulary: Vocabulary) -> dict[str, int]:
    return {
        token: index
        for token, index in vocabulary.ids.items()
        if len(token) > 1 and not token.startswith("##") and any(map(characters.is_ideograph, token))
    }


class WordJoiner(Annotator):
    def __init__(self, vocabulary: Vocabulary, do_lower_case: bool) -> None:
        words = chinese_words(vocabulary)
        self._matcher, self._ids = Matcher(words), np.array([*words.values()], np.int32)
        self._do_lower_case = do_lower_case

    def join(self, text: str, tokens: Tokens) -> Tokens:
        if not len(tokens):
            return tokens
        words, starts, ends = self._matcher(characters.folded(text) if self._do_lower_case else text).T
        firsts = tokens.spans[:, 0].searchsorted(starts).clip(max=len(tokens) - 1)
        lasts = np.subtract(tokens.spans[:, 0].searchsorted(ends), 1)
        # A word must not begin or end between two letters, so "T恤" is not found in "GPT恤".
        is_inside = np.append(tokens.is_suffix, False)
        fits = (tokens.spans[firsts, 0] == starts) & (tokens.spans[lasts, 1] == ends)
        fits &= ~is_inside[firsts] & ~is_inside[lasts + 1]
        firsts, lasts = firsts[fits], lasts[fits]
        ids, spans, is_kept = tokens.ids.copy(), tokens.spans.copy(), np.ones(len(tokens), bool)
        ids[firsts], spans[firsts, 1] = self._ids[words[fits]], ends[fits]
        is_kept[ranges(firsts + 1, lasts - firsts)] = False
        return Tokens(ids, spans, tokens.is_suffix)[is_kept]

"""Judges by their parts of speech whether some words can make up a term."""

import functools
import re
from collections.abc import Sequence

from wwm_tf.text import characters

# jieba's tags for particles, conjunctions, prepositions, pronouns, adverbs, interjections, numerals and positions.
_FUNCTION_TAGS = tuple("uycprdeomf")
# jieba gives these function words the tags of ordinary verbs, adjectives or nouns.
_FUNCTION_WORDS = re.compile(
    "[是有没很太较挺能会要想让说可应来去到时个内啊哦呀吧]|没有|是不是|超级|有点|实在|起来|进行|包括|属于|成为|"
    "可以|可能|能够|只能|应当|应该|有权|不[能会得是到]"
)
_CLAUSE_WEIGHT = 0.6


def can_be_in_term(word: str) -> bool:
    """Tells whether the word, in simplified characters, is neither punctuation, a number nor a function word."""
    if not word.isalnum() or word.isdecimal() or _FUNCTION_WORDS.fullmatch(word):
        return False
    return not (characters.is_ideograph(word[0]) and _tag(word).startswith(_FUNCTION_TAGS))


def weight(words: Sequence[str]) -> float:
    """Returns a factor for the score. A term is usually a noun phrase, so what looks like a clause counts less."""
    ends_in_predicate = _tag(words[-1]) in ("v", "a")
    # A verb before one character, as in 出卖人, is not a verb and its object.
    has_object = _tag(words[0]) == "v" and min(len(words[0]), len(words[-1])) > 1
    return _CLAUSE_WEIGHT if ends_in_predicate or has_object else 1.0


@functools.lru_cache(maxsize=1 << 16)
def _tag(word: str) -> str:
    """Returns the word's tag in jieba's dictionary, or "" if jieba would cut it."""
    import rjieba

    tagged = rjieba.tag(word)
    return tagged[0][1] if len(tagged) == 1 else ""

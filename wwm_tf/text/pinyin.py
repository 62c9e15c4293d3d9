"""Finds the pinyin of each character in its context, as the number of a syllable.

The dictionaries are pypinyin's, and so is the rule: the longest phrase at each place decides, and any other
character has its first reading. A word matcher applies that rule fast enough for a corpus.
"""

import functools
import string
from collections.abc import Mapping, Sequence

import numpy as np

from wwm_tf.text import characters
from wwm_tf.text.matcher import Matcher, ranges
from wwm_tf.text.vocabulary import Vocabulary

SYMBOLS = "012345" + string.ascii_lowercase  # In ChineseBERT's order: padding, tones, letters.
SPELLING_LENGTH = 8
TONES = ("1", "2", "3", "4", "")

_INITIALS = ",b,p,m,f,d,t,n,l,g,k,h,j,q,x,zh,ch,sh,r,z,c,s,y,w"
_FINALS = (
    "a,ai,an,ang,ao,e,ei,en,eng,er,i,ia,ian,iang,iao,ie,in,ing,iong,iu,m,n,ng,o,ong,ou,u,ua,uai,uan,uang,ue,ui,un,"
    "uo,v,ve"
)
# Records and checkpoints hold these numbers, so the order must never change. Number 0 is for no sound.
SYLLABLES = ("", *(a + b + tone for a in _INITIALS.split(",") for b in _FINALS.split(",") for tone in TONES))
_NUMBERS = {syllable: number for number, syllable in enumerate(SYLLABLES)}


def read(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns each character's syllable, and whether it is in one phrase with the character before it."""
    matcher, phrase_starts, phrase_syllables = _phrases()
    syllables, continues = _first_readings(characters.to_codes(text)), np.zeros(len(text), bool)
    phrases, starts, ends = matcher(text).T
    places = ranges(starts, ends - starts)
    syllables[places] = phrase_syllables[ranges(phrase_starts[phrases], ends - starts)]
    continues[places], continues[starts] = True, False
    return syllables, continues


def without_tones(syllables: np.ndarray) -> np.ndarray:
    return (syllables + len(TONES) - 1) // len(TONES)


def first_readings(vocabulary: Vocabulary) -> np.ndarray:
    """Returns each token's syllable when it stands alone. Only a token of one character has one."""
    tokens = (entry.strip() for entry in vocabulary.entries)
    return _first_readings(characters.to_codes("".join(token if len(token) == 1 else " " for token in tokens)))


def known_syllables() -> list[int]:
    """Returns the syllables that some character or phrase has."""
    from pypinyin.constants import PINYIN_DICT

    readings = {reading for listed in PINYIN_DICT.values() for reading in listed.split(",")}
    return sorted({*map(_number, readings), *_phrases()[2].tolist()} - {0})


def spellings(
    listed: Mapping[str, Sequence[int]] | None = None, symbol_ids: Mapping[str, int] | None = None
) -> np.ndarray:
    """Returns the symbols that a model sees, as [syllables, 8]. By default every neutral tone ends in 5.

    With the tables of a released model, a syllable that is not `listed` is spelled without the 5, as in that model.
    """
    symbol_ids = symbol_ids or {symbol: index for index, symbol in enumerate(SYMBOLS)}
    table = np.zeros([len(SYLLABLES), SPELLING_LENGTH], np.float32)
    for row, syllable in zip(table[1:], SYLLABLES[1:], strict=True):
        written = f"{syllable}5" if listed is None and syllable.isalpha() else syllable
        ids = (listed or {}).get(syllable) or [symbol_ids[symbol] for symbol in written]
        row[: len(ids)] = ids
    return table


@functools.cache
def _number(reading: str) -> int:
    """Returns the number of a reading with a tone mark, such as háng."""
    from pypinyin.contrib.tone_convert import to_tone3

    return _NUMBERS.get(to_tone3(reading), 0)


@characters.CharacterTable
def _first_readings(character: str) -> int:
    from pypinyin.constants import PINYIN_DICT, RE_HANS

    readings = PINYIN_DICT.get(ord(character)) if RE_HANS.match(character) else None
    return _number(readings.partition(",")[0]) if readings else 0


@functools.cache
def _phrases() -> tuple[Matcher, np.ndarray, np.ndarray]:
    """Returns a matcher for the phrases, where the syllables of each start, and all their syllables in one array."""
    from pypinyin.constants import PHRASES_DICT

    lengths = np.array([len(readings) for readings in PHRASES_DICT.values()])
    syllables = [_number(choices[0]) for readings in PHRASES_DICT.values() for choices in readings]
    return Matcher(PHRASES_DICT), np.cumsum(lengths) - lengths, np.array(syllables, np.int32)

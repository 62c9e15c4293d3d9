"""Reads characters aloud, in context, as numbered syllables.

The dictionaries are pypinyin's, and so is the rule: the longest phrase at each place decides, and any other
character has its first reading. Applying it with a matcher is what makes it fast enough for a corpus.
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
    """Each character's syllable, and whether it was read in one phrase with the character before it."""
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
    """Each token's syllable when it stands alone. Only a single character has one."""
    tokens = (entry.strip() for entry in vocabulary.entries)
    return _first_readings(characters.to_codes("".join(token if len(token) == 1 else " " for token in tokens)))


def known_syllables() -> list[int]:
    """Those that some character or phrase has."""
    from pypinyin.constants import PINYIN_DICT

    readings = {reading for listed in PINYIN_DICT.values() for reading in listed.split(",")}
    return sorted({*map(_number, readings), *_phrases()[2].tolist()} - {0})


def spellings(
    listed: Mapping[str, Sequence[int]] | None = None, symbol_ids: Mapping[str, int] | None = None
) -> np.ndarray:
    """[syllables, 8]: the symbols that a model sees. By default every neutral tone ends in 5.

    With the tables of a released model, a syllable that is not `listed` is spelled without it, as it is there.
    """
    symbol_ids = symbol_ids or {symbol: index for index, symbol in enumerate(SYMBOLS)}
    table = np.zeros([len(SYLLABLES), SPELLING_LENGTH], np.float32)
    for row, syllable in zip(table[1:], SYLLABLES[1:], strict=True):
        written = syllable + "5" * (listed is None and syllable.isalpha())
        ids = (listed or {}).get(syllable) or [symbol_ids[symbol] for symbol in written]
        row[: len(ids)] = ids
    return table


@functools.cache
def _number(reading: str) -> int:
    """Of a reading with a tone mark, such as háng."""
    from pypinyin.contrib.tone_convert import to_tone3

    return _NUMBERS.get(to_tone3(reading), 0)


@characters.CharacterTable
def _first_readings(character: str) -> int:
    from pypinyin.constants import PINYIN_DICT, RE_HANS

    readings = PINYIN_DICT.get(ord(character)) if RE_HANS.match(character) else None
    return _number(readings.partition(",")[0]) if readings else 0


@functools.cache
def _phrases() -> tuple[Matcher, np.ndarray, np.ndarray]:
    """Their matcher, where each one's syllables start, and all the syllables end to end."""
    from pypinyin.constants import PHRASES_DICT

    lengths = np.array([len(readings) for readings in PHRASES_DICT.values()])
    syllables = [_number(choices[0]) for readings in PHRASES_DICT.values() for choices in readings]
    return Matcher(PHRASES_DICT), np.cumsum(lengths) - lengths, np.array(syllables, np.int32)

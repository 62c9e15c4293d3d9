"""Finds where sentences begin."""

import re

import numpy as np

# A line's end; Chinese or Western end marks with their closing quotes; a full stop before a capital.
_SENTENCE_END = re.compile(r"[\n。！？!?.](?:(?<=\n)|(?<!\.)[。！？!?”’」』）》)]*|(?<=[a-z]{3}\.)(?= +[A-Z]))")


def sentence_starts(text: str) -> np.ndarray:
    """The offsets at which a sentence begins, after the first."""
    return np.array([end.end() for end in _SENTENCE_END.finditer(text)], np.int64)

"""Finds where sentences begin."""

import re

import numpy as np

# A sentence ends at a line end, after end marks and their closing quotes, or at a full stop before a capital.
_SENTENCE_END = re.compile(r"[\n。！？!?.](?:(?<=\n)|(?<!\.)[。！？!?”’」』）》)]*|(?<=[a-z]{3}\.)(?= +[A-Z]))")


def sentence_starts(text: str) -> np.ndarray:
    """Returns the offset of each sentence except the first."""
    return np.array([end.end() for end in _SENTENCE_END.finditer(text)], np.int64)

"""The shape of a stretch of the corpus, without its tokens."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from wwm_tf.pretraining.create import blocks


@dataclasses.dataclass(frozen=True)
class Boundaries:
    """Sorted positions in the token store."""

    runs: np.ndarray  # [runs, 2]: documents, or the parts of them that holding out leaves
    documents: np.ndarray  # Where each document starts,
    sentences: np.ndarray  # each sentence of the runs,
    words: np.ndarray  # and each word, with the end of the text as a last entry.

    @classmethod
    def of(cls, block: np.ndarray, is_included: np.ndarray, offset: int) -> "Boundaries":
        levels = blocks.levels_of(block)
        words = np.flatnonzero(levels >= blocks.WORD)
        sentences = np.flatnonzero(levels >= blocks.SENTENCE)
        is_document = levels[sentences] == blocks.DOCUMENT
        cuts = sentences[is_document | np.diff(is_included[sentences], prepend=False)]
        runs = np.stack([cuts, np.append(cuts[1:], len(block))], axis=1)
        return cls(
            runs=runs[is_included[cuts]] + offset,
            documents=sentences[is_document] + offset,
            sentences=sentences[is_included[sentences]] + offset,
            words=np.append(words, len(block)) + offset,
        )

    @classmethod
    def join(cls, parts: Sequence["Boundaries"]) -> "Boundaries":
        """The parts must come in the order of the store."""
        columns = ([getattr(part, field.name) for part in parts] for field in dataclasses.fields(cls))
        return cls(*map(np.concatenate, columns))

"""Takes the part of a corpus that its words are learnt from, so that memory does not grow with the corpus."""

import random
from collections.abc import Iterator

from wwm_tf.pretraining.create import blocks
from wwm_tf.readers.corpus import Corpus

_SAMPLED_BLOCKS = 50  # These have ten million characters.


def texts(corpus: Corpus) -> Iterator[str]:
    """Yields the whole corpus, in blocks."""
    return (block.text for block in blocks.text_blocks(corpus.read()))


def sample(corpus: Corpus, seed: int) -> list[str]:
    """Returns a uniform sample of the corpus's blocks, by reservoir sampling."""
    generator, kept = random.Random(seed), []
    for index, text in enumerate(texts(corpus)):
        if index < _SAMPLED_BLOCKS:
            kept.append(text)
        elif (slot := generator.randrange(index + 1)) < _SAMPLED_BLOCKS:
            kept[slot] = text
    return kept

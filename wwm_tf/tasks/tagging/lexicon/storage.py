"""A lexicon as it lies in a model's folder."""

import hashlib
import os
from collections.abc import Iterable

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.tasks.tagging.lexicon import BIGRAMS_FILE, WORDS_FILE
from wwm_tf.tasks.tagging.lexicon.words import Lexicon


def digest(lexicon: Lexicon) -> str:
    return _digest(_texts(lexicon).values())


def write(folder: str, lexicon: Lexicon) -> None:
    for name, text in _texts(lexicon).items():
        staging.write(os.path.join(folder, name), text)


def read(folder: str, wanted_digest: str) -> Lexicon:
    """A word's line decides its row among the weights, so a changed file is refused."""
    words, bigrams = (_text_of(os.path.join(folder, name)) for name in (WORDS_FILE, BIGRAMS_FILE))
    if _digest([words, bigrams]) != wanted_digest:
        raise UserError(
            f"{folder}: {WORDS_FILE} or {BIGRAMS_FILE} is not what the model was trained with. Put it back, or train "
            "again with the new words as --lexicon_file."
        )
    cells = words.split()
    return Lexicon(cells[::3], np.array(cells[1::3], np.int32), np.array(cells[2::3], np.int32), bigrams.split())


def _texts(lexicon: Lexicon) -> dict[str, str]:
    rows = zip(lexicon.words, lexicon.gazetteers.tolist(), lexicon.counts.tolist(), strict=True)
    return {
        WORDS_FILE: "".join(f"{word}\t{gazetteers}\t{count}\n" for word, gazetteers, count in rows),
        BIGRAMS_FILE: "".join(f"{bigram}\n" for bigram in lexicon.bigrams),
    }


def _text_of(path: str) -> str:
    with files.open_binary(path) as stream:
        return stream.read().decode("utf-8-sig", errors="replace")


def _digest(texts: Iterable[str]) -> str:
    """Blind to line ends, which git may change."""
    return hashlib.sha256("\n".join(" ".join(text.split()) for text in texts).encode()).hexdigest()[:16]

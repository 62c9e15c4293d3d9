"""Reads synonyms from an Open Wordnet, from Cilin, or from word vectors."""

import collections
import re
from collections.abc import Collection, Iterator

import numpy as np

from wwm_tf.errors import UserError
from wwm_tf.readers import word_lists
from wwm_tf.readers.data_file import DataFile

_NEIGHBOURS, _MIN_COSINE = 5, 0.5
_MAX_VECTORS = 200_000  # These files list the commonest words first.
_QUERIES_AT_ONCE = 256
_WORDNET = re.compile(r'"?(\d{8}-[nvars])[\t,;" ]+(\w+:)?(\w+)[\t,;" ]+([^\t,;"]+).*', re.IGNORECASE)
_CILIN = re.compile(r"[A-L][a-z]\d\d[A-Z]\d\d([=#@])[\s,;]*(.*)", re.IGNORECASE)


def read_synonyms(file: DataFile, wanted: Collection[str]) -> Iterator[tuple[str, str]]:
    """Returns a pair for each synonym of each wanted word."""
    sample, lines = word_lists.filled_lines(file)
    if word_lists.holds_vectors(sample):
        return _neighbours(word_lists.read_word_list(file, _MAX_VECTORS), wanted)
    if not any(_WORDNET.fullmatch(line) or _CILIN.fullmatch(line) for line in sample):
        raise UserError(f"{file}: is none of an Open Wordnet's .tab file, a Cilin thesaurus, or word2vec text vectors.")
    groups = collections.defaultdict[str | int, list[str]](list)
    for number, line in lines:
        if (row := _WORDNET.fullmatch(line.lstrip())) and row[3].lower() == "lemma":
            groups[row[1].lower()].append(row[4].partition("+")[0].strip())  # 闷热+的 is the adjective 闷热.
        elif (row := _CILIN.fullmatch(line.lstrip())) and row[1] == "=":  # Rows marked # or @ hold no synonyms.
            groups[number] = re.split(r"[\s,;]+", row[2])
    return ((word, other) for group in groups.values() for word in group if word in wanted for other in group)


def _neighbours(listed: word_lists.WordList, wanted: Collection[str]) -> Iterator[tuple[str, str]]:
    assert listed.vectors is not None
    words, vectors = listed.words[:_MAX_VECTORS], listed.vectors
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    queries = [index for index, word in enumerate(words) if word in wanted]
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        chosen = queries[start : start + _QUERIES_AT_ONCE]
        for query, cosines in zip(chosen, vectors[chosen] @ vectors.T, strict=True):
            close = np.flatnonzero(cosines >= _MIN_COSINE)
            nearest = close[np.argsort(-cosines[close])[: _NEIGHBOURS + 1]]  # The first is the word itself.
            yield from ((words[query], words[other]) for other in nearest)

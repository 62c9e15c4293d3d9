"""Decides which lines are boilerplate, such as menus and footers. docs/data.md states the rules.

How often a line recurs cannot decide it, because statutes and reviews repeat whole sentences too. Where it stands can.
"""

import collections
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from wwm_tf.readers.cleaning import repeats
from wwm_tf.readers.cleaning.batches import Lines

_FEWEST_COPIES = 5
_STRETCH_LINES = 50  # A long document is also judged in stretches, to find the footers of its printed pages.
_LONGEST_COMMON_SENTENCE, _LONGEST_COMMON_PHRASE = 15, 6
_LINES_FOR_A_TITLE = 6  # From this length, a title may stand before a document's header, or a date after its footer.
_REPOSTED_CHARACTERS = 200
_LINES_OF_A_NOTICE = 3  # A disclaimer may be longer than the post above it, but it has few lines.
_NEARLY_ALL = 0.8


def find_boilerplate(batches: Callable[[], Iterable[Lines]], folder: str | None) -> np.ndarray:
    """Returns the sorted hashes of the lines. Each call of `batches` must start the corpus again."""
    documents = sum(len(lines.starts) for lines in batches())
    often = int(np.clip(documents // 100, 10, 100))
    least = _FEWEST_COPIES if often == 10 else often
    if not len(hashes := repeats.frequent((lines.hashes for lines in batches()), least, folder)):
        return hashes
    survey = _Survey(hashes)
    for lines in batches():
        survey.add(lines)
    return hashes[survey.verdicts(often)]


def find_in(sorted_hashes: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns whether each of the hashes is among the sorted ones, and its index there."""
    indexes = np.searchsorted(sorted_hashes, hashes).clip(max=len(sorted_hashes) - 1)
    return sorted_hashes[indexes] == hashes, indexes


class _Survey:
    """Counts the documents, stretches, headers and footers that hold each recurring line."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes = hashes
        self._counts: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(len(hashes), np.int32))
        self._totals: collections.Counter[str] = collections.Counter()
        self._is_common = np.zeros(len(hashes), bool)  # Many people would write such a short line by themselves.

    def add(self, lines: Lines) -> None:
        has_own_text, is_repost, may_be_notice = self._kinds_of_documents(lines)
        with_notices = lines.where(has_own_text & (~is_repost | may_be_notice))
        recurs, which = find_in(self._hashes, with_notices.hashes)
        self._count("with_notices", with_notices.documents[recurs], which[recurs])
        self._totals.update(with_notices=len(with_notices.starts))
        lines = lines.where(has_own_text & ~is_repost)
        recurs, which = find_in(self._hashes, lines.hashes)
        positions, starts = lines.positions(), lines.starts
        lengths = lines.spread(np.diff(starts, append=len(positions)))
        is_outermost = ((positions == 0) | (positions == lengths - 1)) & (lengths >= _LINES_FOR_A_TITLE)
        is_body = ~recurs & ~is_outermost
        # The header and the footer are the recurring lines before and after the body.
        in_header = positions < lines.spread(np.minimum.reduceat(np.where(is_body, positions, lengths), starts))
        in_footer = positions > lines.spread(np.maximum.reduceat(np.where(is_body, positions, -1), starts))
        stretches = np.cumsum(positions % _STRETCH_LINES == 0)
        for name, is_counted, units in (
            ("documents", recurs, lines.documents),
            ("headers", recurs & in_header & ~in_footer, lines.documents),
            ("footers", recurs & in_footer & ~in_header, lines.documents),
            ("stretches", recurs, stretches),
        ):
            self._count(name, units[is_counted], which[is_counted])
        self._totals.update(documents=len(starts), stretches=int(stretches.max(initial=0)))
        is_short = lines.sizes <= np.where(lines.are_sentences, _LONGEST_COMMON_SENTENCE, _LONGEST_COMMON_PHRASE)
        self._is_common[which[recurs & is_short]] = True

    def verdicts(self, often: int) -> np.ndarray:
        documents, stretches = self._counts["documents"], self._counts["stretches"]
        on_one_side = np.maximum(self._counts["headers"], self._counts["footers"])
        is_marginal = (on_one_side >= often) & (on_one_side >= _NEARLY_ALL * documents)
        # A few documents may well share a title, so in a small corpus only a footer is judged from fewer copies.
        in_many = max(_FEWEST_COPIES, self._totals["documents"] / 3)
        is_marginal |= self._counts["footers"] >= np.maximum(in_many, _NEARLY_ALL * documents)
        is_in_most = documents >= max(often, self._totals["documents"] / 2)
        is_in_all = self._counts["with_notices"] >= max(_FEWEST_COPIES, _NEARLY_ALL * self._totals["with_notices"])
        is_throughout = stretches >= max(often, _NEARLY_ALL * self._totals["stretches"])
        return is_in_all | np.where(self._is_common, is_marginal & is_in_most, is_marginal | is_in_most | is_throughout)

    def _count(self, name: str, units: np.ndarray, which: np.ndarray) -> None:
        """Counts each recurring line once for each unit that holds it."""
        pairs = np.unique(units.astype(np.int64) * len(self._hashes) + which)
        np.add.at(self._counts[name], pairs % len(self._hashes), np.int32(1))

    def _kinds_of_documents(self, lines: Lines) -> Iterator[np.ndarray]:
        """Tells of each line's document whether it has text of its own, mostly recurs, and recurs in few lines."""
        recurs, starts = find_in(self._hashes, lines.hashes)[0], lines.starts
        own = np.add.reduceat(lines.sizes * ~recurs, starts)
        reposted = np.add.reduceat(lines.sizes * (recurs & lines.are_sentences), starts)
        lengths = np.diff(starts, append=len(recurs))
        is_repost = reposted > np.maximum(own, _REPOSTED_CHARACTERS)
        may_be_notice = np.add.reduceat(recurs & lines.are_sentences, starts, dtype=np.int32) <= _LINES_OF_A_NOTICE
        return map(lines.spread, ((lengths > 1) & (own > 0), is_repost, may_be_notice))

"""MarkBERT's markers, and which of them stands for each part of speech that jieba or LTP finds."""

import dataclasses
import functools
from collections.abc import Mapping

from wwm_tf.errors import UserError
from wwm_tf.text.user_dict import UserDict

# MarkBERT has markers for these tags of the Chinese Treebank.
TAGS = (
    *("VV", "CD", "M", "NN", "PU", "JJ", "AD", "AS", "DEG", "CC", "CS", "VE", "P"),
    *("NR", "SB", "DEC", "LC", "DT", "NT", "VC", "VA", "BA", "OD", "PN", "SP", "ETC"),
)
PLAIN_MARKER = "[unused1]"
TAG_MARKERS = {tag: f"[unused{6 + index}]" for index, tag in enumerate(TAGS)}
MAX_MARKED_WORDS = 200_000  # The list is kept in the records' metadata and in the model's settings.


@dataclasses.dataclass(frozen=True)
class Markers:
    kind: str = "plain"  # The other kind is "pos", for parts of speech.
    segmenter: str = "jieba"
    ltp_model: str | None = None  # It is a local folder or file. None means the published model.
    words: tuple[str, ...] = dataclasses.field(default=(), repr=False)  # If there are any, only they are marked.
    user_dict: UserDict | None = None

    def ids(self, token_ids: Mapping[str, int]) -> list[int]:
        """Returns the ids of the markers, the plain one first."""
        tokens = [PLAIN_MARKER, *(TAG_MARKERS.values() if self.kind == "pos" else ())]
        if missing := [token for token in tokens if token not in token_ids]:
            raise UserError(f"The vocabulary lacks {missing[0]}, which {self.kind} markers need.")
        return [token_ids[token] for token in tokens]


def _by_member(**groups: str) -> dict[str, str]:
    return {member: tag for tag, members in groups.items() for member in members.split()}


# The Treebank gives these words classes of their own, which neither segmenter has.
_BY_WORD = _by_member(VC="是", VE="有 没有 无", BA="把", SB="被", ETC="等 等等", DEG="的 之")
_BY_WORD |= _by_member(DT="这 那 该 各 每 这些 那些 任何 所有 其他", CS="如果 虽然 即使 只要 尽管 无论 除非 假如")
_SHARED = {"VV": "v", "CD": "m", "M": "q", "JJ": "b", "AD": "d", "CC": "c", "P": "p", "VA": "a", "PN": "r"}
_BY_TAG = {
    "jieba": _by_member(**_SHARED)
    | _by_member(NN="n ng vn an s j", NR="nr nrt nrfg ns nt nz", NT="t tg", LC="f", AS="ul uz ug", SP="y", VV="vg")
    | _by_member(AD="ad vd", VA="ag z", CD="mq mg", PN="rr rz"),
    "ltp": _by_member(**_SHARED) | _by_member(NN="n nl j", NR="nh ni ns nz", NT="nt", LC="nd", PU="wp"),
}
_ASPECTS = ("了", "着", "过")


def treebank_tags(tagged: list[tuple[str, str]], segmenter: str) -> list[str | None]:
    """Returns the Treebank tag for each pair of a word and the segmenter's tag, or None if it has no marker."""
    tags = [_tag_of(word, tag, segmenter) for word, tag in tagged]
    neighbours = zip([None, *tags], tags, strict=False)
    # 的 after a predicate ends a clause. After anything else it is possessive.
    return ["DEC" if tag == "DEG" and before in ("VV", "VA", "AS") else tag for before, tag in neighbours]


@functools.lru_cache(maxsize=1 << 17)
def _tag_of(word: str, tag: str, segmenter: str) -> str | None:
    if not any(map(str.isalnum, word)):
        return "PU"
    if word.startswith("第") and tag == "m":
        return "OD"
    if word in _ASPECTS and tag.startswith("u"):
        return "AS"
    return _BY_WORD.get(word) or _BY_TAG[segmenter].get(tag)

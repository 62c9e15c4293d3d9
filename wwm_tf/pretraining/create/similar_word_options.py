"""The options that variants share if they replace words by similar ones."""

import dataclasses

from wwm_tf.options import Need, option
from wwm_tf.readers.options import WordListOptions

_REPLACING = Need("markers, or a --recipe that replaces words by similar ones", lambda options: options.replaces_words)
_SYNONYMS = Need("--synonyms_file", lambda options: options.synonyms_file or options.confusions in ("none", "sound"))


def _confusions(*kinds: str) -> list[Need]:
    what = " or ".join(f"--confusions={kind}" for kind in kinds)
    return [_REPLACING, Need(what, lambda options: options.confusions in (None, *kinds))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SimilarWordOptions(WordListOptions):
    confusions: str | None = option(
        None,
        "The kind of similar words that replace words. By default sound-alikes, and synonyms if a file gives them.",
        choices=["none", "sound", "synonyms", "both"],
        needs=[
            Need(_REPLACING.what, lambda options: options.replaces_words or options.confusions == "none"),
            _SYNONYMS,
        ],
    )
    synonyms_file: str | None = option(
        None, "An Open Wordnet's .tab file, Cilin, or word vectors as text.", needs=_confusions("synonyms", "both")
    )
    sound_alikes_file: str | None = option(
        None, "A word list to draw sound-alikes from, besides the corpus's words.", needs=_confusions("sound", "both")
    )

    @property
    def replaces_words(self) -> bool:
        """Whether a variant that uses these options is chosen. Each such variant extends this."""
        return False

"""The options of the commands that learn words from a corpus."""

import dataclasses

from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.options import REQUIRED, Need, option
from wwm_tf.readers.options import CorpusOptions

MAX_WORDS = 500_000
MIN_COUNT = 5  # A rarer word cannot be told from chance, and its embedding would stay nearly untrained.
_LEARNING = Need("words to learn, so no --words_file", lambda options: not getattr(options, "words_file", None))


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordLearningOptions(CorpusOptions):
    output_file: str = option(REQUIRED, "The file to write. It must not exist yet.")
    num_words: int = option(5000, "The most words to learn.", least=1, most=MAX_WORDS, needs=_LEARNING)
    random_seed: int = option(12345, "Decides which part of a large corpus is learnt from.", least=0, needs=_LEARNING)

    def check_output_is_new(self) -> None:
        if files.exists(self.output_file):  # It may have been edited, and records and models may depend on it.
            raise UserError(f"{self.output_file}: exists, and is not overwritten. Remove it, or name another file.")

"""The options of the commands that learn words from a corpus."""

import dataclasses
import logging

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.options import REQUIRED, Need, option
from wwm_tf.readers.corpus import Corpus
from wwm_tf.readers.options import CorpusOptions

MAX_WORDS = 500_000
MIN_COUNT = 5  # A rarer word cannot be told from chance, and its embedding would stay nearly untrained.
_LEARNING = Need("words to learn, so no --words_file", lambda options: not getattr(options, "words_file", None))

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordLearningOptions(CorpusOptions):
    output_file: str = option(REQUIRED, "The file to write. It must not exist yet.")
    num_words: int = option(5000, "The most words to learn.", least=1, most=MAX_WORDS, needs=_LEARNING)
    random_seed: int = option(12345, "Decides which part of a large corpus is learnt from.", least=0, needs=_LEARNING)

    def cleaned_corpus(self, patterns: str) -> Corpus:
        """The cleaned copy is kept on the output's disk, because the system's temporary folder may be in memory."""
        corpus = self.corpus(patterns)
        with staging.folder_for(self.output_file) as scratch:
            corpus.clean(scratch)
        for line in corpus.summary():
            _log.info(line)
        return corpus

    def check_output_is_new(self) -> None:
        if files.exists(self.output_file):  # It may have been edited, and records and models may depend on it.
            raise UserError(f"{self.output_file}: exists, and is not overwritten. Remove it, or name another file.")

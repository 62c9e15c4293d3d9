"""Lists the terms of a corpus that the segmenter splits, for --user_dict."""

import dataclasses

from wwm_tf.errors import FlagError, UserError, counted, some_of
from wwm_tf.io import staging
from wwm_tf.options import REQUIRED, option
from wwm_tf.pretraining.create.options import ltp_model_option, segmenter_option
from wwm_tf.pretraining.words.options import MIN_COUNT, WordLearningOptions
from wwm_tf.readers.tables import BINARY_ENDINGS, JSON_ENDINGS

_NOT_PLAIN_TEXT = (*JSON_ENDINGS, *BINARY_ENDINGS, ".gz", ".bz2", ".xz", ".zst", ".zip", ".tar")

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(WordLearningOptions):
    input_file: str = option(
        REQUIRED, "The domain's text: files, folders or globs, separated by commas.", positional=True
    )
    min_count: int = option(MIN_COUNT, "How often a term must occur in the text that is learnt from.", least=2)
    segmenter: str = segmenter_option()
    ltp_model: str = ltp_model_option()

    def __post_init__(self) -> None:
        if self.output_file.lower().endswith(_NOT_PLAIN_TEXT):
            raise FlagError(f"--output_file={self.output_file}: the list is plain text. Name a .txt or .csv file.")


def run(options: Options) -> None:
    from wwm_tf.pretraining.words import sampling
    from wwm_tf.pretraining.words.terms import count_terms, find_terms
    from wwm_tf.text import segmenters

    options.check_output_is_new()
    name = options.segmenter
    segmenter = segmenters.load(name, segmenters.find_ltp_model(options.ltp_model) if name == "ltp" else None)
    corpus = options.cleaned_corpus(options.input_file)
    sample = sampling.sample(corpus, options.random_seed)
    if not (terms := find_terms(sample, segmenter, name == "whitespace", options.min_count)[: options.num_words]):
        raise UserError(
            f"{some_of(corpus.paths)}: found no term that {name} splits and that occurs {options.min_count} times. "
            "Give more text, or lower --min_count."
        )
    rows = zip(terms, count_terms(terms, sampling.texts(corpus)), strict=True)
    separator = "," if options.output_file.lower().endswith(".csv") else "\t"
    content = "".join(f"{term}{separator}{count}\n" for term, count in rows)
    staging.write(options.output_file, content.encode("utf-8-sig"))  # Excel needs the mark to recognise UTF-8.
    print(f"{options.output_file}: {counted(len(terms), 'term')} that {name} splits, such as {' '.join(terms[:8])}.")
    print(f"The best come first. Delete the lines that are not terms, then pass --user_dict={options.output_file}.")

"""Adds a domain's words to a vocabulary, for exBERT."""

import dataclasses

from wwm_tf.checkpoints.options import CaseOptions
from wwm_tf.errors import FlagError, UserError, some_of
from wwm_tf.options import REQUIRED, option
from wwm_tf.pretraining.words.options import MAX_WORDS, MIN_COUNT, WordLearningOptions
from wwm_tf.readers.options import WordListOptions

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(WordLearningOptions, CaseOptions, WordListOptions):
    vocab_file: str = option(REQUIRED, "The base: a vocab.txt, a model's folder or zip, or a name on the hub.")
    input_file: str | None = option(None, "The domain's text: files, folders or globs, separated by commas.")
    words_file: str | None = option(None, "Add the words of this list, and learn none.")

    def __post_init__(self) -> None:
        if not (self.input_file or self.words_file):
            raise FlagError("Pass --input_file to learn words from, or a list of them as --words_file.")


def run(options: Options) -> None:
    from wwm_tf.checkpoints import description, locations
    from wwm_tf.readers.word_lists import read_word_list
    from wwm_tf.variants.exbert.vocabulary_extension import Extender

    options.check_output_is_new()
    base, settings, config = description.open_vocabulary(locations.find_vocabulary(options.vocab_file))
    if base.rules.essentials:
        raise UserError(
            f"{options.vocab_file}: its tokenizer has added tokens or other settings of its own, which an extended "
            "vocab.txt cannot keep. Extend a model with BERT's usual tokenizer."
        )
    do_lower_case = settings.lower_cases(base) if options.do_lower_case is None else options.do_lower_case
    extender = Extender(base, config.vocab_size if config else 0, do_lower_case)
    corpus = options.cleaned_corpus(options.input_file) if options.input_file else None
    if options.words_file:
        words = read_word_list(options.word_list(options.words_file)).words
        if len(words) > MAX_WORDS:
            raise UserError(f"{options.words_file}: has {len(words):,} words. The limit is {MAX_WORDS:,}.")
        if not (entries := extender.usable(words)):
            raise UserError(f"{options.words_file}: none of its words is both new and able to be one token.")
        if left_out := len(words) - len(entries):
            print(f"Left out {left_out:,} words that are there already, or that spaces or punctuation would split.")
    else:
        assert corpus
        if not (entries := extender.learn(corpus, options.num_words, options.random_seed)):
            raise UserError(f"{some_of(corpus.paths)}: no new word occurs {MIN_COUNT} times. Give more text.")

    extended = extender.tokenizer(entries)
    counts = extender.token_counts(corpus, extended) if corpus else None
    extended.vocabulary.write(options.output_file)
    print(f"{options.output_file}: {len(entries):,} entries added, such as {' '.join(entries[:12])}.")
    if counts and counts[0]:
        print(f"The corpus goes from {counts[0]:,} tokens to {counts[1]:,}: {1 - counts[1] / counts[0]:.1%} shorter.")

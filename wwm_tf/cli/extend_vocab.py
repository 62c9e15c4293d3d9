"""Adds a domain's words to a vocabulary, for exBERT."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, Need, flag, given
from wwm_tf.cli.shared_flags import LOWER_CASE_HELP, CorpusFlags
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files
from wwm_tf.readers.data_file import DataFile

_MAX_WORDS = 500_000
_LEARNING = Need("words to learn, so no --words_file", lambda flags: not flags.words_file)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    vocab_file: str = flag(REQUIRED, "The base: a vocab.txt, a model's folder or zip, or a name on the hub.")
    output_file: str = flag(REQUIRED, "The vocabulary to write.")
    input_file: str | None = flag(None, "The domain's text: files, folders or globs, separated by commas.")
    words_file: str | None = flag(None, "Add the words of this list, and learn none.")
    word_list_encoding: str = flag("utf-8", "That list's encoding. gb18030 also reads GBK.", needs=given("words_file"))
    num_words: int = flag(5000, "The most entries to learn.", least=1, most=_MAX_WORDS, needs=_LEARNING)
    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    random_seed: int = flag(12345, "Decides which part of a large corpus is learnt from.", least=0, needs=_LEARNING)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(CorpusFlags, _OwnFlags):
    def __post_init__(self) -> None:
        if not (self.input_file or self.words_file):
            raise FlagError("Pass --input_file to learn words from, or a list of them as --words_file.")


def run(flags: Flags) -> None:
    from wwm_tf.checkpoints import description, locations
    from wwm_tf.pretraining.create.vocabulary_extension import MIN_COUNT, Extender
    from wwm_tf.readers.word_lists import read_word_list

    startup.import_tensorflow_for_urls(flags.input_file, flags.words_file, flags.output_file, flags.vocab_file)
    if files.exists(flags.output_file):  # Records and models may depend on it.
        raise UserError(f"{flags.output_file}: exists, and is not overwritten. Remove it, or name another file.")
    base, settings, config = description.open_vocabulary(locations.find_vocabulary(flags.vocab_file))
    if base.rules.essentials:
        raise UserError(
            f"{flags.vocab_file}: its tokenizer has added tokens or other settings of its own, which an extended "
            "vocab.txt cannot keep. Extend a model with BERT's usual tokenizer."
        )
    do_lower_case = settings.lower_cases(base) if flags.do_lower_case is None else flags.do_lower_case
    extender = Extender(base, config.vocab_size if config else 0, do_lower_case)
    corpus = flags.corpus(flags.input_file) if flags.input_file else None
    if flags.words_file:
        words = read_word_list(DataFile(flags.words_file, flags.word_list_encoding, "word_list_encoding")).words
        if len(words) > _MAX_WORDS:
            raise UserError(f"{flags.words_file}: has {len(words):,} words. The limit is {_MAX_WORDS:,}.")
        if not (entries := extender.usable(words)):
            raise UserError(f"{flags.words_file}: none of its words is both new and able to be one token.")
        if left_out := len(words) - len(entries):
            print(f"Left out {left_out:,} words that are there already, or that spaces or punctuation would split.")
    else:
        assert corpus
        if not (entries := extender.learn(corpus, flags.num_words, flags.random_seed)):
            raise UserError(f"{some_of(corpus.paths)}: no new word occurs {MIN_COUNT} times. Give more text.")

    extended = extender.tokenizer(entries)
    counts = extender.token_counts(corpus, extended) if corpus else None
    extended.vocabulary.write(flags.output_file)
    print(f"{flags.output_file}: {len(entries):,} entries added, such as {' '.join(entries[:12])}.")
    if counts and counts[0]:
        print(f"The corpus goes from {counts[0]:,} tokens to {counts[1]:,}: {1 - counts[1] / counts[0]:.1%} shorter.")

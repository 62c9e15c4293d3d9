"""Checks before the first step that the records, the model and the recipe suit each other."""

import collections
import dataclasses
import logging

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings, read_vocabulary
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.masking import Masking
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.records.record_files import DEFAULT_MASKED_LM_PROB, RecordSet
from wwm_tf.text.vocabulary import Vocabulary

_log = logging.getLogger(__name__)


def check_fit(records: RecordSet, description: Description, recipe: str | None = None) -> None:
    config, vocabulary = description.config, description.vocabulary
    config.check_length(records.format.max_seq_length, records.name)
    if vocabulary:
        check_vocabulary(records, vocabulary, description.name)
    for file in records.files:
        if file.info.largest_id >= config.total_vocab_size:
            raise UserError(
                f"{file.path}: needs a vocabulary of {file.info.largest_id + 1} entries, but vocab_size is "
                f"{config.total_vocab_size} in {description.name}."
            )
    if records.format.next_sentence and config.type_vocab_size < 2:
        raise UserError(f"{records.name}: holds sentence pairs, but type_vocab_size is 1 in {description.name}.")
    for variant in records.format.variants:
        variant.check_fit(records.name, description, recipe)


def check_evaluation(training: RecordSet, scored: RecordSet) -> None:
    """Refuses "held-out" records whose text is trained on, and warns where it may be."""
    if scored.format.next_sentence != training.format.next_sentence:
        raise UserError(f"Only one of {training.name} and {scored.name} holds sentence pairs. Create both alike.")
    for variant, other in zip(training.format.variants, scored.format.variants, strict=True):
        variant.check_alike(other, f"{training.name} and {scored.name}")
    if {file.fingerprint for file in training.files} & {file.fingerprint for file in scored.files}:
        _log.info("Evaluation scores the training records of --input_file. Pass held-out ones as --eval_file.")
        return
    held_out_by_corpus = collections.defaultdict(set)
    for file in training.files:
        held_out_by_corpus[file.info.corpus_digest].add(file.info.held_out_digest)
    for file in (file for file in scored.files if file.info.corpus_digest):
        same_corpus = held_out_by_corpus[file.info.corpus_digest]
        if not file.info.is_held_out and same_corpus:
            _log.warning("Evaluation scores training text: %s comes from the same corpus.", file.path)
        elif file.info.is_held_out and not same_corpus:
            _log.warning("%s was held out from another corpus than %s; they may overlap.", file.path, training.name)
        elif file.info.is_held_out and same_corpus != {file.info.held_out_digest}:
            raise UserError(
                f"{file.path}: its text is also in {training.name}, which was made from the same corpus without "
                "holding it out. Make both in one command, with --eval_output_file."
            )


def check_vocabulary(records: RecordSet, vocabulary: Vocabulary, origin: str) -> None:
    if records.format.vocab_digest not in (None, vocabulary.digest):
        raise UserError(
            f"{records.name}: was made with another vocabulary than that of {origin}, or with other "
            "tokenizer settings. Make it with that model as --vocab_file."
        )


def vocabulary_of(records: RecordSet) -> Vocabulary | None:
    """Returns the vocabulary that the records were made with, if it is still at the same path."""
    path = records.files[0].info.vocab_file
    # Only a flag may make this program open a URL. A file's content must never do that.
    if not path or files.is_remote(path) or not files.exists(path):
        return None
    try:
        vocabulary = read_vocabulary(locations.find_vocabulary(path))
    except (UserError, OSError):
        return None
    return vocabulary if vocabulary.digest == records.format.vocab_digest else None


def trained_on(records: RecordSet, description: Description) -> Description:
    """Returns the model as training leaves it: from then on, it prepares text as these records did."""
    vocabulary, do_lower_case = description.vocabulary or vocabulary_of(records), records.format.do_lower_case
    if do_lower_case is None and vocabulary:
        do_lower_case = description.settings.lower_cases(vocabulary)
    segmenter, length, kept = records.files[0].info.segmenter, records.format.max_seq_length, description.settings
    settings = Settings(do_lower_case, segmenter, length, variants=kept.variants, pooling=kept.pooling)
    description = dataclasses.replace(description, vocabulary=vocabulary, settings=settings)
    for variant in records.format.variants:
        description = variant.trained(description)
    return description


def masking_for(records: RecordSet, vocabulary: Vocabulary | None) -> Masking | None:
    """Returns the dynamic masking for the records, or None if they are masked already."""
    if records.format.is_masked:
        return None
    if not vocabulary:
        raise UserError(f"{records.name}: is masked during training, which needs the vocabulary. Pass --vocab_file.")
    stored = records.format
    share, whole = stored.masked_lm_prob or DEFAULT_MASKED_LM_PROB, stored.whole_word_prob
    steps = (variant.masking_step(vocabulary) for variant in stored.variants)
    return Masking(vocabulary, share, stored.max_predictions_per_seq, 1.0 if whole is None else whole, steps)


def check_recipe(options: PretrainingOptions, records: RecordSet) -> None:
    """Refuses the records of another recipe or of the other phase."""
    length = records.format.max_seq_length
    is_other_phase = length in recipes.PHASE_LENGTHS.values() and options.phase_length not in (None, length)
    if is_other_phase and not options.max_seq_length:
        raise UserError(
            f"{records.name}: has length {length}, but this phase is at {options.phase_length}. Give both commands "
            f"the same --recipe and --phase, or confirm it with --max_seq_length={length}."
        )
    if options.chosen_recipe and options.chosen_recipe.next_sentence != records.format.next_sentence:
        raise UserError(
            f"{records.name}: holds {'sentence' if records.format.next_sentence else 'no sentence'} pairs, unlike "
            f"the records of --recipe={options.recipe}. Make them with that recipe, or train without it."
        )

"""Starts an exBERT from a plain BERT, and keeps the base frozen."""

import dataclasses
import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.errors import UserError
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.pretraining.start import TrainingHooks, chosen_vocabulary, plain_starting_point
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.run import TrainingPlan
from wwm_tf.training.starting_point import StartingPoint
from wwm_tf.variants.exbert.options import EXTENSION_HEADS, EXTENSIONS, RECIPES
from wwm_tf.variants.exbert.variant import SUFFIX, ExBert, read_extension_sizes

_WORDS, _OUTPUT_BIAS = "bert/embeddings/word_embeddings", "cls/predictions/output_bias"
_log = logging.getLogger(__name__)


class ExBertTraining(TrainingHooks):
    def starting_point(self, options: Any, folder: OutputFolder, records: RecordSet) -> StartingPoint | None:
        if options.recipe not in RECIPES:
            return None
        own, initial = folder.checkpoint_to_resume(), options.init_checkpoint
        weights = locations.find_weights(initial) if initial else own
        if weights and any(SUFFIX in name for name in read_tensors(weights)):  # The config may not show it.
            if options.extension_size and not own:
                raise UserError(f"--extension_size has no effect: {initial} has an extension. Leave the flag out.")
            return None
        sizes = ExBert(0, *EXTENSIONS[options.extension_size or "s3"], EXTENSION_HEADS)
        if options.extension_config_file:
            sizes = ExBert(**read_extension_sizes(options.extension_config_file))
        plain = dataclasses.replace(options, vocab_file=None, extension_config_file=None)
        start = plain_starting_point(plain, folder, records)
        return start.with_addition(_NewExtension(sizes, chosen_vocabulary(options, records)))

    def adapted(self, plan: TrainingPlan, options: Any, start: StartingPoint) -> TrainingPlan:
        is_extended = bool(start.description.variant(ExBert))
        if options.train_extension_only and not is_extended:
            raise UserError(f"--train_extension_only: {start.name} has no extension. Add one with --recipe=exbert.")
        wish = options.train_extension_only  # A student has lost layers, so by default all of it must learn.
        is_frozen = is_extended and (not options.teacher if wish is None else wish)
        if is_frozen and start.tensors is None:
            raise UserError("A base model with random weights must be trained too. Pass --notrain_extension_only.")
        if is_frozen:
            plan = dataclasses.replace(plan, is_trained=lambda name: name.startswith("cls/") or SUFFIX in name)
        return dataclasses.replace(plan, identity={**plan.identity, "train_extension_only": is_frozen})


HOOKS = ExBertTraining()


@dataclasses.dataclass(frozen=True)
class _NewExtension:
    sizes: ExBert
    vocabulary: Vocabulary | None  # It has the base's entries, followed by the added ones.
    tensor_names = re.compile(SUFFIX)

    def describe(self, plain: Description) -> Description:
        vocabulary, base_size = self.vocabulary or plain.known_vocabulary, plain.config.vocab_size
        if plain.vocabulary:
            if Vocabulary(vocabulary.entries[:base_size], vocabulary.rules).digest != plain.vocabulary.digest:
                raise UserError(
                    f"The vocabulary does not begin with the {base_size:,} entries of {plain.name}. "
                    "Make it with wwm-tf extend_vocab."
                )
            vocabulary = Vocabulary(vocabulary.entries, plain.vocabulary.rules)
        extension = dataclasses.replace(self.sizes, added_vocab_size=max(vocabulary.largest_id + 1 - base_size, 0))
        if not extension:
            raise UserError("--extension_config_file: with no module and no added words, there is nothing to extend.")
        return dataclasses.replace(plain.with_variant(extension), vocabulary=vocabulary)

    def fill(self, variables: Mapping[str, tf.Variable], description: Description, is_pretrained: bool) -> None:
        """Sets each added word's embedding and output bias to the mean of the tokens that the word replaces."""
        config, extension = description.config, description.variant(ExBert)
        _log.info(f"Adding {extension.added_vocab_size:,} tokens, and a module {extension.extension_hidden_size} wide.")
        if not (is_pretrained and extension.added_vocab_size):
            return
        vocabulary = description.known_vocabulary
        entries = vocabulary.entries[: config.total_vocab_size]
        base = Tokenizer(Vocabulary(entries[: config.vocab_size], vocabulary.rules), description.lower_cases)
        pieces = list(base.tokenize_each(entry.removeprefix("##") for entry in entries[config.vocab_size :]))
        for name in (_WORDS, _OUTPUT_BIAS):
            known, added = variables[name].numpy(), variables[name + SUFFIX]
            rows = zip(pieces, added.numpy(), strict=True)
            added.assign(np.array([known[tokens.ids].mean(axis=0) if len(tokens) else row for tokens, row in rows]))

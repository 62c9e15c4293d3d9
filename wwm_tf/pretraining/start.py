"""Chooses the model that a pre-training run starts from, according to its options and its recipe."""

import dataclasses
from typing import Any

from wwm_tf import catalog
from wwm_tf.checkpoints import locations, settings
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining import inputs, recipes
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.run import TrainingPlan
from wwm_tf.training.starting_point import StartingPoint


class TrainingHooks:
    """The hooks through which a variant changes a pre-training run. Each is in the variant's module `training`."""

    def starting_point(self, options: Any, folder: OutputFolder, records: RecordSet) -> StartingPoint | None:
        """Returns where a run of the variant's own recipe starts, or None for any other run."""
        return None

    def adapted(self, plan: TrainingPlan, options: Any, start: StartingPoint) -> TrainingPlan:
        return plan


def training_hooks() -> list[TrainingHooks]:
    return catalog.variant_hooks("training")


def starting_point(options: PretrainingOptions, folder: OutputFolder, records: RecordSet) -> StartingPoint:
    starts = (hooks.starting_point(options, folder, records) for hooks in training_hooks())
    return next(filter(None, starts), None) or plain_starting_point(options, folder, records)


def plain_starting_point(options: PretrainingOptions, folder: OutputFolder, records: RecordSet) -> StartingPoint:
    """Returns the model that the options or the recipe name, before a variant adds anything to it."""
    new_model, recipe = None, options.chosen_recipe
    if recipe and not (options.init_checkpoint or folder.checkpoint_to_resume()):
        if len(recipe.phases) > 1 and options.phase == 2:
            raise UserError("--phase=2 continues from phase 1. Pass that run's folder as --init_checkpoint.")
        if not options.bert_config_file and recipe.new_model is None:
            options = dataclasses.replace(options, init_checkpoint=recipes.CHINESE_BERT)
        elif not options.bert_config_file:
            name = f"--recipe={options.recipe}"
            if not (vocabulary := chosen_vocabulary(options, records)):
                raise UserError(f"{name} makes a new model, which needs the vocabulary. Pass --vocab_file.")
            sizes = {"vocab_size": len(vocabulary), "type_vocab_size": 2, **(recipe.new_model or {})}
            new_model = Description(name, BertConfig.from_dict(sizes), vocabulary, settings.Settings())
    return StartingPoint.for_training(options, folder, new_model)


def chosen_vocabulary(options: PretrainingOptions, records: RecordSet) -> Vocabulary | None:
    if options.vocab_file:
        return settings.read_vocabulary(locations.find_vocabulary(options.vocab_file))
    return inputs.vocabulary_of(records)

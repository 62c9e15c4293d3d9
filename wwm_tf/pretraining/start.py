"""The model that a pre-training run starts from, as its flags and its recipe decide."""

import dataclasses
from typing import Any

from wwm_tf import catalog
from wwm_tf.checkpoints import locations, settings
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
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

    def starting_point(
        self, options: Any, folder: OutputFolder, records: RecordSet, new_model: Description | None
    ) -> StartingPoint | None:
        """Returns where a run of the variant's own recipe starts, or None for any other run."""
        return None

    def adapted(self, plan: TrainingPlan, options: Any, start: StartingPoint) -> TrainingPlan:
        return plan


def training_hooks() -> list[TrainingHooks]:
    return catalog.variant_hooks("training")


def starting_point(options: PretrainingOptions, folder: OutputFolder, records: RecordSet) -> StartingPoint:
    new_model, recipe = None, options.chosen_recipe
    if recipe and not (options.init_checkpoint or folder.checkpoint_to_resume()):
        if len(recipe.phases) > 1 and options.phase == 2:
            raise UserError("--phase=2 goes on from phase 1. Pass that run's folder as --init_checkpoint.")
        if not options.bert_config_file and recipe.new_model is None:
            options = dataclasses.replace(options, init_checkpoint=recipes.CHINESE_BERT)
        elif not options.bert_config_file:
            new_model = _new_model(options.recipe or "", chosen_vocabulary(options, records))
    starts = (hooks.starting_point(options, folder, records, new_model) for hooks in training_hooks())
    return next(filter(None, starts), None) or StartingPoint.for_training(options, folder, new_model)


def chosen_vocabulary(options: PretrainingOptions, records: RecordSet) -> Vocabulary | None:
    if options.vocab_file:
        return settings.read_vocabulary(locations.find_vocabulary(options.vocab_file))
    return inputs.vocabulary_of(records)


def _new_model(recipe: str, vocabulary: Vocabulary | None) -> Description:
    if not vocabulary:
        raise UserError(f"--recipe={recipe} makes a new model, which needs the vocabulary. Pass --vocab_file.")
    sizes = {"vocab_size": len(vocabulary), "type_vocab_size": 2, **(recipes.by_name()[recipe].new_model or {})}
    return Description(f"--recipe={recipe}", BertConfig.from_dict(sizes), vocabulary, Settings())

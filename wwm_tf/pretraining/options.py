"""What a pre-training run is set to: by its flags, or else by its recipe, or else by its records."""

import dataclasses
import logging
import math

from wwm_tf.errors import UserError
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.optimizers import Schedule
from wwm_tf.training.run import TrainingOptions
from wwm_tf.training.starting_point import StartingPoint

# LAMB moves each tensor by the rate times its own norm, so it needs a far larger rate than Adam.
# docs/measurements.md has the runs that chose these.
DEFAULT_LEARNING_RATES = {"lamb": 3e-4, "lamb_wwm": 3e-4, "adamw": 2e-5}
DEFAULT_BATCH_SIZE = 32

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PretrainingOptions(TrainingOptions):
    """Each field is the flag of the same name."""

    input_file: str | None
    eval_file: str | None
    do_train: bool | None
    do_eval: bool | None
    recipe: str | None
    phase: int | None
    phase_length: int | None
    max_seq_length: int | None
    max_predictions_per_seq: int | None
    optimizer: str | None
    learning_rate: float | None
    train_batch_size: int | None
    num_train_steps: int | None
    num_warmup_steps: int | None
    eval_batch_size: int | None
    max_eval_steps: int
    glyph_files: str | None
    extension_size: str | None
    train_extension_only: bool | None

    @property
    def batch_size(self) -> int:
        return self.train_batch_size or (
            self._recipe.phase(self.phase).batch_size if self._recipe else DEFAULT_BATCH_SIZE
        )

    def optimizer_name(self, found: str | None) -> str:
        return self.optimizer or found or (self._recipe.optimizer if self._recipe else "lamb")

    def schedule(self, records: RecordSet, optimizer: str, devices: Devices, earlier_rate: float | None) -> Schedule:
        """A resumed run keeps its `earlier_rate`, unless a flag or a recipe says otherwise."""
        batch_size, recipe = self.batch_size, self._recipe
        steps = (
            self.num_train_steps or (recipe and recipe.phase(self.phase).steps) or math.ceil(len(records) / batch_size)
        )
        share = recipe.warmup_share if recipe else recipes.WARMUP_SHARE
        warmup = int(steps * share) if self.num_warmup_steps is None else self.num_warmup_steps
        usual_rate = recipe.learning_rate if recipe else earlier_rate
        rates = (self.learning_rate, usual_rate, DEFAULT_LEARNING_RATES[optimizer])
        rate = next(rate for rate in rates if rate is not None)
        packed = (
            f" (about {batch_size * records.examples / len(records):,.0f} examples a step)" * records.format.is_packed
        )
        _log.info(
            f"{steps:,} steps of {batch_size} records{packed}: {steps * batch_size / len(records):,.2f} passes over "
            f"{len(records):,} records of length {records.format.max_seq_length}, on {devices}.\n"
            f"Optimizer {optimizer}, learning rate {rate:g}, {warmup:,} steps of warm-up."
        )
        return Schedule(rate, warmup, steps)

    def check_records(self, records: RecordSet) -> None:
        """Refuses the records of another recipe or of the other phase."""
        length = records.format.max_seq_length
        if (
            self.phase_length not in (None, length)
            and length in recipes.PHASE_LENGTHS.values()
            and not self.max_seq_length
        ):
            raise UserError(
                f"{records.name}: has length {length}, but this phase is at {self.phase_length}. Give both commands "
                f"the same --recipe and --phase, or confirm it with --max_seq_length={length}."
            )
        if self._recipe and self._recipe.next_sentence != records.format.next_sentence:
            raise UserError(
                f"{records.name}: holds {'sentence' if records.format.next_sentence else 'no sentence'} pairs, unlike "
                f"the records of --recipe={self.recipe}. Make them with that recipe, or train without it."
            )
        if self._recipe and self._recipe.markers and not records.format.markers:
            raise UserError(f"{records.name}: has no markers. Make the records with --recipe={self.recipe} too.")

    def trains_only_the_extension(self, start: StartingPoint) -> bool:
        is_extended = start.description.config.is_extended
        if self.train_extension_only and not is_extended:
            raise UserError(f"--train_extension_only: {start.name} has no extension. Add one with --recipe=exbert.")
        is_frozen = is_extended and self.train_extension_only is not False
        if is_frozen and start.tensors is None:
            raise UserError("A base of random weights must be trained too. Pass --notrain_extension_only.")
        return is_frozen

    @property
    def _recipe(self) -> recipes.PretrainingRecipe | None:
        return recipes.RECIPES.get(self.recipe or "")

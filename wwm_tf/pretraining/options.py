"""The options of pre-training. An option that is not given comes from the recipe, or else from the records."""

import dataclasses
import functools

from wwm_tf.checkpoints import folder_layout
from wwm_tf.checkpoints.options import MODEL_HELP
from wwm_tf.errors import FlagError
from wwm_tf.options import Need, given, option, uncompared_option
from wwm_tf.pretraining import recipes
from wwm_tf.runtime.options import MAX_BATCH
from wwm_tf.training.options import OPTIMIZER_HELP, OPTIMIZERS, TEMPERATURE, TEMPERATURE_HELP, TRAINING, TrainingOptions

_DEFAULT_BATCH_SIZE = 32
_FROM_RECORDS = "This is read from the records. If you give it, it is checked against them."
_EVALUATION = Need("--do_eval or --eval_file", lambda options: options.eval_file or options.do_eval is not None)
_READS_INPUT = Need(
    "--do_train, because only --eval_file is scored", lambda options: not options.eval_file or TRAINING.is_met(options)
)
_USES_RECIPE = Need("--do_train", lambda options: not isinstance(options, TrainingOptions) or TRAINING.is_met(options))

share_option = functools.partial(option, least=0, most=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    recipe: str | None = uncompared_option(
        None, "Take the defaults from one of the papers' models.", choices=recipes.by_name, needs=_USES_RECIPE
    )
    phase: int | None = uncompared_option(
        None, "Phase 1 has length 128, and 2 has 512. By default, the first one.", least=1, most=2, needs=_USES_RECIPE
    )

    @property
    def chosen_recipe(self) -> recipes.PretrainingRecipe | None:
        return recipes.by_name().get(self.recipe or "")

    @property
    def phase_length(self) -> int | None:
        return recipes.PHASE_LENGTHS.get(self.phase or (self.chosen_recipe.first_phase if self.chosen_recipe else 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class PretrainingOptions(TrainingOptions, RecipeOptions):
    input_file: str | None = uncompared_option(
        None, "The records to train on: files, folders or globs, separated by commas.", needs=_READS_INPUT
    )
    eval_file: str | None = uncompared_option(None, "Held-out records. They are scored at the start and at each save.")
    do_train: bool | None = uncompared_option(None, "Train the model.")
    do_eval: bool | None = uncompared_option(None, "Score --eval_file, or else --input_file, into eval_results.txt.")

    teacher: str | None = uncompared_option(
        None,
        "Distil this pre-trained model: also learn its predictions and hidden states. By default, the student starts "
        f"from its layers. {MODEL_HELP}",
        needs=TRAINING,
    )
    softmax_temperature: float = uncompared_option(
        TEMPERATURE, TEMPERATURE_HELP, least=0.1, most=100, needs=given("teacher")
    )

    optimizer: str | None = option(None, f"By default lamb. {OPTIMIZER_HELP}", choices=OPTIMIZERS, needs=TRAINING)
    learning_rate: float | None = option(
        None, "The peak learning rate. The default depends on the optimizer.", least=0, needs=TRAINING
    )
    train_batch_size: int | None = option(
        None, "The batch size in records, over all devices. By default 32.", least=1, most=MAX_BATCH, needs=TRAINING
    )
    num_train_steps: int | None = uncompared_option(
        None, "The total number of steps. By default, one pass over the records.", least=1, needs=TRAINING
    )
    num_warmup_steps: int | None = uncompared_option(
        None, "The number of warm-up steps. By default, a tenth of all steps.", least=0, needs=TRAINING
    )
    eval_batch_size: int | None = uncompared_option(
        None, "The batch size over all devices. By default 8 or more.", least=1, most=MAX_BATCH, needs=_EVALUATION
    )
    max_eval_steps: int = uncompared_option(100, "The limit on steps per evaluation.", least=1, needs=_EVALUATION)
    max_seq_length: int | None = uncompared_option(None, _FROM_RECORDS, least=1)
    max_predictions_per_seq: int | None = uncompared_option(None, _FROM_RECORDS, least=1)

    def __post_init__(self) -> None:
        if not (self.do_train or self.do_eval):
            raise FlagError("Pass --do_train, --do_eval or both.")
        if not self.input_file and (self.do_train or not self.eval_file):
            raise FlagError("--input_file is required.")
        if self.teacher:
            self.check_names_student()

    @property
    def actions(self) -> list[str]:
        return [action for action in ("train", "eval") if getattr(self, f"do_{action}")]

    @property
    def written_names(self) -> list[str]:
        return [*folder_layout.PRETRAINING_RESULTS, *(folder_layout.written_by_training() if self.do_train else ())]

    @property
    def batch_size(self) -> int:
        recipe = self.chosen_recipe
        return self.train_batch_size or (recipe.phase(self.phase).batch_size if recipe else _DEFAULT_BATCH_SIZE)

"""The options of distillation. They are those of the teacher's task, less those that would make another head."""

import dataclasses

from wwm_tf import catalog
from wwm_tf.checkpoints.options import MODEL_HELP, TextOptions
from wwm_tf.errors import FlagError, UserError
from wwm_tf.io import files
from wwm_tf.options import REQUIRED, fields_of, option, uncompared_option
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions
from wwm_tf.training.options import TEMPERATURE, TEMPERATURE_HELP, TRAINING

TABLE_FILE = "distillation.txt"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillationOptions(FineTuningOptions):
    teacher: str = uncompared_option(
        REQUIRED,
        f"The fine-tuned model to learn from. Name it before --help to see its task's flags too. {MODEL_HELP}",
        positional=True,
    )
    task: str | None = uncompared_option(
        None, "The teacher's task. It is needed only if the teacher is in a bucket.", choices=catalog.TASKS
    )
    init_checkpoint: str | None = uncompared_option(
        None, "A pre-trained small model to start the student from. By default, it starts from the teacher's layers."
    )
    bert_config_file: str | None = uncompared_option(
        None, "The student's config. If its widths are not the teacher's, it starts from random weights."
    )
    unlabelled_file: str | DataFile | None = uncompared_option(
        None, "More inputs to learn from, in any format that --predict_file takes. They need no labels."
    )
    softmax_temperature: float = option(TEMPERATURE, TEMPERATURE_HELP, least=0.1, most=100)

    def __post_init__(self) -> None:
        if "train" not in self.actions:
            raise FlagError("Distillation trains. Pass --train_file, --unlabelled_file, or --data_dir with --do_train.")
        self.check_names_student()
        own, of_text = fields_of(DistillationOptions), fields_of(catalog.with_variants(TextOptions))
        for name, field in fields_of(self).items():
            shapes_head = name not in own and TRAINING in field.metadata["needs"]
            if (shapes_head or name in of_text) and getattr(self, name) != field.default:
                raise FlagError(f"--{name} has no effect, because a student has its teacher's head and tokenizer.")
        super().__post_init__()

    @property
    def unlabelled(self) -> DataFile | None:
        given = self.unlabelled_file
        return DataFile(given, self.input_encoding) if isinstance(given, str) else given

    def _named_file(self, split: str) -> str | DataFile | None:
        return super()._named_file(split) or (self.unlabelled_file if split == "train" else None)

    def file(self, split: str) -> DataFile | None:
        return super().file(split) or (self.unlabelled if split == "train" else None)

    def result_names(self, split: str) -> tuple[str, ...]:
        return (*super().result_names(split), *([TABLE_FILE] if split == "eval" else []))


def of_task(name: str) -> type[DistillationOptions]:
    bases = (DistillationOptions, catalog.tasks()[name].options)
    return dataclasses.make_dataclass("DistillationOptions", [], bases=bases, frozen=True, kw_only=True)


def task_of(teacher: str) -> str:
    """Returns the name of the teacher's task. The other options depend on it, so it is needed before they are read."""
    if files.is_remote(teacher):  # A URL cannot be opened before the devices are set up.
        raise FlagError(f"{teacher}: is not local, so pass its task as --task: {', '.join(catalog.TASKS)}.")
    from wwm_tf.checkpoints.opening import open_model

    stored = open_model(teacher)
    # Only the tensors can tell the head of a checkpoint from Google's scripts, and reading them imports TensorFlow.
    settings = stored.declared.settings if stored.declared.settings.head else stored.description.settings
    if not (settings.head or settings.pooling):
        raise UserError(f"{teacher}: is not fine-tuned. To distil it on plain text, use run_pretraining.py --teacher.")
    tasks = catalog.tasks().items()
    return next((name for name, task in tasks if isinstance(settings.head, task.head_type)), "embedding")

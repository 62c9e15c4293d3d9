"""Flags that several commands have."""

import dataclasses
import functools
import os
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, Need, Writes, flag, given, run_identity
from wwm_tf.io import files
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.pretraining.recipes import PHASE_LENGTHS, RECIPES
from wwm_tf.readers.corpus import LAYOUTS, Corpus, find_files
from wwm_tf.training import folder_layout

if TYPE_CHECKING:
    from wwm_tf.checkpoints.description import Description
    from wwm_tf.checkpoints.locations import Weights
    from wwm_tf.checkpoints.opening import StoredModel

MODEL_HELP = (
    "A model's folder, a TF1 checkpoint (its prefix, one of its files, or the released zip), a PyTorch or "
    "safetensors file, or a name on the Hugging Face hub."
)
OPTIMIZERS = ("lamb", "lamb_wwm", "adamw")
OPTIMIZER_HELP = "lamb is the official LAMB, lamb_wwm is BERT-wwm's own, and adamw is BERT's."
LOWER_CASE_HELP = (
    "Lower-case text and strip accents. By default as the model says; a model that is not fine-tuned is "
    "lower-cased if its vocabulary has no capitals."
)
MAX_BATCH = 1 << 18
_COLUMN = "its name in the header, or its number from 1."

TRAINING = Need("--do_train", lambda settings: settings.accepts_flags_for("train"))
# Google's command lines name a TPU beside --use_tpu=false.
_TPU = Need("--use_tpu", lambda settings: settings.use_tpu is not None)
_RECIPE = Need("--do_train", lambda settings: not isinstance(settings, RunnerFlags) or TRAINING.is_met(settings))
_CORPUS = given("input_file")
_FIELDS = Need(
    "an --input_layout that has fields",
    lambda settings: settings.input_layout not in ("blocks", "paragraphs", "lines", "wikiextractor", "pickle"),
)

# Declares a flag that does not affect the weights, or whose effect a resumed run compares instead of its value.
uncompared_flag = functools.partial(flag, identifies_run=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DescriptionFlags:
    bert_config_file: str | None = uncompared_flag(None, "The model's config, if it is not the one beside the weights.")
    vocab_file: str | None = uncompared_flag(None, "The model's vocabulary, if it is not the one beside the weights.")
    extension_config_file: str | None = uncompared_flag(
        None, "exBERT's second config, with the sizes of its extension."
    )

    def open(self, model: str, needs_head: bool = True) -> "StoredModel":
        from wwm_tf.checkpoints.opening import DescriptionFiles, open_model

        described_by = (self.bert_config_file, self.vocab_file, self.extension_config_file)
        startup.import_tensorflow_for_urls(model, *described_by)
        return open_model(model, DescriptionFiles(*described_by), needs_head)

    def locate(self, model: str) -> tuple["Weights", "Description"]:
        from wwm_tf.checkpoints import description, locations

        described_by = (self.bert_config_file, self.vocab_file, self.extension_config_file)
        startup.import_tensorflow_for_urls(model, *described_by)
        weights = locations.find_weights(model)
        return weights, description.Description.read(model, weights, *described_by)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecipeFlags:
    recipe: str | None = uncompared_flag(
        None, "Take the defaults from one of the papers' models.", choices=RECIPES, needs=_RECIPE
    )
    phase: int | None = uncompared_flag(
        None, "1 is at length 128, and 2 at 512. By default, the recipe's first.", least=1, most=2, needs=_RECIPE
    )

    @property
    def phase_length(self) -> int | None:
        return PHASE_LENGTHS.get(self.phase or (RECIPES[self.recipe].first_phase if self.recipe else 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusFlags:
    input_encoding: str = flag("utf-8", "The corpus's encoding. gb18030 also reads GBK and GB2312.", needs=_CORPUS)
    input_layout: str = flag(
        "auto",
        "How to read the files. " + "; ".join(f"{name}: {meaning}" for name, meaning in LAYOUTS.items()) + ".",
        choices=["auto", *LAYOUTS],
        needs=_CORPUS,
    )
    text_field: str | None = flag(
        None,
        'The field of JSON lines, or the column of a table, to read, if not "text" or "content".',
        needs=[_CORPUS, _FIELDS],
    )

    def corpus(self, patterns: str, excluded: Collection[str] = ()) -> Corpus:
        return Corpus(find_files(patterns, excluded), self.input_encoding, self.input_layout, self.text_field)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableFlags:
    text_column: str | None = uncompared_flag(None, f"The column of the text: {_COLUMN}")
    text_b_column: str | None = uncompared_flag(None, f"The column of a pair's second text: {_COLUMN}")
    label_column: str | None = uncompared_flag(None, f"The column of the label: {_COLUMN}")
    header: bool | None = uncompared_flag(None, "Whether a table's first row is a header. By default, its names tell.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceFlags:
    use_tpu: bool | None = uncompared_flag(None, "Train on a TPU. Otherwise all local GPUs are used, or else the CPU.")
    tpu_name: str | None = uncompared_flag(
        None, "The TPU's name, its grpc:// address, or local on a TPU VM.", needs=_TPU
    )
    tpu_zone: str | None = uncompared_flag(None, "The TPU's zone, if it is not this machine's.", needs=_TPU)
    gcp_project: str | None = uncompared_flag(None, "The TPU's project, if it is not this machine's.", needs=_TPU)
    master: str | None = uncompared_flag(
        None,
        "The address of the TPU's master, in place of --tpu_name.",
        needs=[
            _TPU,
            Need("a command without --tpu_name", lambda settings: not (settings.use_tpu and settings.tpu_name)),
        ],
    )
    num_tpu_cores: int | None = uncompared_flag(
        None, "How many TPU cores to use. By default, all.", least=1, needs=_TPU
    )
    distribution_strategy: str | None = uncompared_flag(
        None,
        "By default all the GPUs: those of the workers in TF_CONFIG, or else this machine's.",
        choices=["one_device", "mirrored", "multi_worker_mirrored"],
    )
    precision: str | None = uncompared_flag(
        None,
        "Of the matrix products. By default float32 on a CPU and bfloat16 elsewhere, or float16 on older GPUs.",
        choices=PRECISIONS,
    )
    use_xla: bool | None = uncompared_flag(
        None, "Compile whole steps, with static shapes. By default, except on a CPU."
    )

    @property
    def tpu_address(self) -> str | None:
        # Without its scheme, an address would be looked up as a name.
        master = f"grpc://{self.master}" if self.master and re.fullmatch(r"[^/]+:\d+", self.master) else self.master
        address = self.tpu_name or master or os.environ.get("TPU_NAME")
        if self.use_tpu and not address:
            raise FlagError("--use_tpu needs --tpu_name. On a TPU VM, pass --tpu_name=local.")
        if self.use_tpu and (self.distribution_strategy or self.use_xla is False or self.precision == "float16"):
            raise FlagError("--use_tpu goes with none of --distribution_strategy, --nouse_xla and --precision=float16.")
        return address if self.use_tpu else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TrainingFlags:
    output_dir: str = uncompared_flag(
        REQUIRED,
        "Where checkpoints and results go. The same command resumes from here.",
        writes=Writes(lambda settings: settings.written_names, keeps_model=True),
    )
    init_checkpoint: str | None = uncompared_flag(None, f"The weights to start from. {MODEL_HELP}")
    gradient_accumulation_steps: int | None = uncompared_flag(
        None,
        "Parts in which each device works through its batch. By default, as many as keep memory low.",
        least=1,
        needs=TRAINING,
    )
    random_seed: int = flag(
        12345, "Decides new weights, the order of examples, masks and dropout.", least=0, needs=TRAINING
    )
    save_checkpoints_steps: int = uncompared_flag(1000, "Steps between checkpoints.", least=1, needs=TRAINING)
    iterations_per_loop: int = uncompared_flag(
        1000, "The most steps in one call to the devices.", least=1, needs=TRAINING
    )
    recompute_activations: bool = uncompared_flag(
        False, "Compute each layer again for its gradient: slower, in far less memory.", needs=TRAINING
    )
    dry_run: bool = uncompared_flag(
        False,
        "Check all the inputs, compile the step and print its size. Use no TPU, train nothing.",
        needs=Need("--do_train", lambda settings: "train" in settings.actions),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunnerFlags(DeviceFlags, DescriptionFlags, _TrainingFlags):
    """The flags of every command that trains."""

    @property
    def actions(self) -> list[str]:
        """Which of "train", "eval" and "predict" the command does."""
        raise NotImplementedError

    @property
    def written_names(self) -> list[str]:
        """Globs of all that the command may replace or remove in --output_dir."""
        raise NotImplementedError

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that must be those of the run in --output_dir, if it holds one."""
        if "train" in self.actions:
            return run_identity(self)
        # Flags that are left over from the training command must be those that it had, unless they are switched off.
        if self.is_switched_off("train"):
            return {}
        fields = (field for field in dataclasses.fields(self) if TRAINING in field.metadata["needs"])
        return run_identity(self, [field for field in fields if getattr(self, field.name) != field.default])

    def is_switched_off(self, action: str) -> bool:
        return getattr(self, f"do_{action}") is False

    def accepts_flags_for(self, action: str) -> bool:
        """Whether the flags of an action may be given. Two habits from Google's scripts leave them unused.

        One is to switch the action off by name, as with --do_train=false. The other is to take the command that
        trained a folder, and to evaluate or predict with it instead.
        """
        if action in self.actions or self.is_switched_off(action):
            return True
        if action == "predict" or "train" in self.actions:
            return False
        # A URL cannot be looked at before the devices are set up.
        state_file = os.path.join(self.output_dir, folder_layout.STATE_FILE)
        return files.is_remote(state_file) or os.path.exists(state_file)

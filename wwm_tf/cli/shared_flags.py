"""Flags that several commands have."""

import dataclasses
import os
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, flag
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.pretraining.recipes import PHASE_LENGTHS, RECIPES
from wwm_tf.readers.corpus import LAYOUTS, Corpus, find_files

if TYPE_CHECKING:
    from wwm_tf.checkpoints.description import Description
    from wwm_tf.checkpoints.locations import Weights

MODEL_HELP = (
    "A model's folder, a TF1 checkpoint (its prefix, one of its files, or the released zip), a PyTorch or "
    "safetensors file, or a name on the Hugging Face hub."
)
OPTIMIZERS = ("lamb", "lamb_wwm", "adamw")
OPTIMIZER_HELP = "lamb is the official LAMB, lamb_wwm is BERT-wwm's own, and adamw is BERT's."
LOWER_CASE_HELP = "Lower-case and strip accents. By default as the model says, or else unless it knows capitals."
MAX_BATCH = 1 << 18
_COLUMN = "its name in the header, or its number from 1."


@dataclasses.dataclass(frozen=True, kw_only=True)
class DescriptionFlags:
    bert_config_file: str | None = flag(None, "The model's config, if it is not the one beside the weights.")
    vocab_file: str | None = flag(None, "The model's vocabulary, if it is not the one beside the weights.")
    extension_config_file: str | None = flag(None, "exBERT's second config, with the sizes of its extension.")

    def locate(self, model: str) -> tuple["Weights", "Description"]:
        from wwm_tf.checkpoints import description, locations

        described_by = (self.bert_config_file, self.vocab_file, self.extension_config_file)
        startup.import_tensorflow_for_urls(model, *described_by)
        weights = locations.find_weights(model)
        return weights, description.Description.read(model, weights, *described_by)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecipeFlags:
    recipe: str | None = flag(None, "Take the defaults from one of the papers' models.", choices=RECIPES)
    phase: int | None = flag(None, "1 is at length 128, and 2 at 512. By default, the recipe's first.", least=1, most=2)

    @property
    def phase_length(self) -> int | None:
        return PHASE_LENGTHS.get(self.phase or (RECIPES[self.recipe].first_phase if self.recipe else 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusFlags:
    input_encoding: str = flag("utf-8", "The corpus's encoding. gb18030 also reads GBK and GB2312.")
    input_layout: str = flag(
        "auto",
        "How to read the files. " + "; ".join(f"{name}: {meaning}" for name, meaning in LAYOUTS.items()) + ".",
        choices=["auto", *LAYOUTS],
    )
    text_field: str | None = flag(None, 'The field of JSON lines to read, if not "text" or "content".')

    def corpus(self, patterns: str, excluded: Collection[str] = ()) -> Corpus:
        return Corpus(find_files(patterns, excluded), self.input_encoding, self.input_layout, self.text_field)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableFlags:
    text_column: str | None = flag(None, f"The column of the text: {_COLUMN}")
    text_b_column: str | None = flag(None, f"The column of a pair's second text: {_COLUMN}")
    label_column: str | None = flag(None, f"The column of the label: {_COLUMN}")
    header: bool | None = flag(None, "Whether a table's first row is a header. By default, its names tell.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceFlags:
    use_tpu: bool = flag(False, "Train on a TPU. Otherwise all local GPUs are used, or else the CPU.")
    tpu_name: str | None = flag(None, "The TPU's name, its grpc:// address, or local on a TPU VM.")
    tpu_zone: str | None = flag(None, "The TPU's zone, if it is not this machine's.")
    gcp_project: str | None = flag(None, "The TPU's project, if it is not this machine's.")
    master: str | None = flag(None, "The address of the TPU's master, in place of --tpu_name.")
    num_tpu_cores: int | None = flag(None, "How many TPU cores to use. By default, all.", least=1)
    distribution_strategy: str | None = flag(
        None,
        "By default all the GPUs: those of the workers in TF_CONFIG, or else this machine's.",
        choices=["one_device", "mirrored", "multi_worker_mirrored"],
    )
    precision: str | None = flag(
        None,
        "Of the matrix products. By default float32 on a CPU and bfloat16 elsewhere, or float16 on older GPUs.",
        choices=PRECISIONS,
    )
    use_xla: bool | None = flag(None, "Compile whole steps, with static shapes. By default, except on a CPU.")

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
    output_dir: str = flag(REQUIRED, "Where checkpoints and results go. The same command resumes from here.")
    init_checkpoint: str | None = flag(None, f"The weights to start from. {MODEL_HELP}")
    gradient_accumulation_steps: int | None = flag(
        None, "Parts in which each device works through its batch. By default, as many as keep memory low.", least=1
    )
    random_seed: int = flag(12345, "Decides new weights, the order of examples, masks and dropout.", least=0)
    save_checkpoints_steps: int = flag(1000, "Steps between checkpoints.", least=1)
    iterations_per_loop: int = flag(1000, "The most steps in one call to the devices.", least=1)
    recompute_activations: bool = flag(False, "Compute each layer again for its gradient: slower, in far less memory.")
    dry_run: bool = flag(False, "Check all the inputs, compile the step and print its size. Use no TPU, train nothing.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunnerFlags(DeviceFlags, DescriptionFlags, _TrainingFlags):
    """Those of every command that trains."""

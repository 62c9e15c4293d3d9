"""The options of a comparison. They are those of its task, with lists of models and of learning rates."""

import dataclasses
import math
import re
from typing import Any

from wwm_tf import catalog
from wwm_tf.checkpoints.options import MODEL_HELP
from wwm_tf.errors import FlagError
from wwm_tf.io import files
from wwm_tf.options import REQUIRED, fields_of, option, uncompared_option
from wwm_tf.tasks.fine_tuning.options import FineTuningOptions

TABLE_FILE, PLOT_FILE, JSON_FILE = "comparison.txt", "comparison.png", "comparison.json"
RATE_FOLDER_PREFIX = "rate_"
EVAL_FRACTION = 0.2  # This share is set aside if there is no dev file.
_MAX_MODELS = _MAX_RATES = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class ComparisonOptions(FineTuningOptions):
    task: str = option(
        REQUIRED, "The task. Name it before --help to see its own flags too.", choices=catalog.TASKS, positional=True
    )
    init_checkpoint: str = uncompared_option(
        REQUIRED, f"The models, separated by commas. Each is compared with the first. {MODEL_HELP}"
    )
    learning_rate: str | None = option(  # type: ignore[assignment]
        None, "The peak learning rates to try, separated by commas. The default depends on the task."
    )
    num_runs: int = uncompared_option(5, "The number of seeds for each model and rate.", least=1, most=1000)

    def __post_init__(self) -> None:
        if "train" not in self.actions:
            raise FlagError("A comparison trains its models. Pass --train_file, or --data_dir with --do_train.")
        super().__post_init__()
        if not (0 < len(self.models) <= _MAX_MODELS and 0 < len(self.rates) <= _MAX_RATES):
            raise FlagError(f"A comparison takes 1 to {_MAX_MODELS} models, and 1 to {_MAX_RATES} learning rates.")

    @property
    def models(self) -> dict[str, str]:
        """Returns each model by the name of its folder, which is the last part of the model's own name."""
        models: dict[str, str] = {}
        for model in files.split_list(self.init_checkpoint):
            name = re.sub(r"[^\w.-]", "_", model.rstrip("/").rpartition("/")[2]).strip(".") or "model"
            while name.lower() in map(str.lower, (*models, TABLE_FILE, PLOT_FILE, JSON_FILE)):
                name += f"_{len(models) + 1}"
            models[name] = model
        return models

    @property
    def rates(self) -> list[float | None]:
        """None stands for the task's default."""
        if self.learning_rate is None:
            return [None]
        try:
            rates = [float(rate) for rate in self.learning_rate.split(",") if rate.strip()]
            if all(0 <= rate < math.inf for rate in rates):
                return [*dict.fromkeys(rates)]
        except ValueError:
            pass
        raise FlagError(f"--learning_rate takes numbers such as 2e-5,5e-5, not {self.learning_rate!r:.80}.")

    @property
    def written_names(self) -> list[str]:
        of_runs = (f"*/{RATE_FOLDER_PREFIX}*/{name}" for name in self.names_for_several_runs)
        return [TABLE_FILE, PLOT_FILE, JSON_FILE, *of_runs]

    def accepts_flags_for(self, action: str) -> bool:
        return action == "eval" or super().accepts_flags_for(action)  # A comparison always has dev examples.

    def for_runs(self, **changes: Any) -> Any:
        """Returns the task's options, with `changes`."""
        kind = catalog.with_variants(catalog.tasks()[self.task].options)
        return kind(**{name: getattr(self, name) for name in fields_of(kind)} | changes)


def of_task(name: str) -> type[ComparisonOptions]:
    """Returns the class of a comparison's options for one task."""
    bases = (ComparisonOptions, catalog.tasks()[name].options)
    return dataclasses.make_dataclass("ComparisonOptions", [], bases=bases, frozen=True, kw_only=True)

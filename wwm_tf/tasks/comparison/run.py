"""Trains every model with every learning rate and seed, and writes the comparison."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

from wwm_tf import catalog
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.errors import UserError, counted
from wwm_tf.io import formats, staging
from wwm_tf.readers.data_file import DataFile
from wwm_tf.runtime.devices import Devices
from wwm_tf.tasks.comparison import plot, report, seeds
from wwm_tf.tasks.comparison.options import (
    EVAL_FRACTION,
    JSON_FILE,
    PLOT_FILE,
    RATE_FOLDER_PREFIX,
    TABLE_FILE,
    ComparisonOptions,
)
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.training.output_folder import OutputFolder

_log = logging.getLogger(__name__)


def compare(
    options: ComparisonOptions, splits: Mapping[str, DataFile], folder: OutputFolder, devices: Devices
) -> dict[str, Any] | None:
    """Returns the content of comparison.json. It is None in a dry run, and on any worker but the chief."""
    _check_models(options, folder)
    fraction = options.eval_fraction if "eval" in splits else EVAL_FRACTION
    splits = {"train": splits["train"], "eval": splits["train"], **splits}
    sizes = ((len(options.models), "model"), (len(options.rates), "learning rate"), (options.num_runs, "seed"))
    _log.info("Comparing %s, with %s and %s.", *(counted(*size) for size in sizes))
    trials: dict[str, list[report.Trial]] = {}
    for name, model in options.models.items():
        for rate in options.rates[: 1 if options.dry_run else None]:
            path = folder.file(os.path.join(name, f"{RATE_FOLDER_PREFIX}{'default' if rate is None else rate}"))
            _log.info("Fine-tuning %s in %s.", model, path)
            own = options.for_runs(init_checkpoint=model, learning_rate=rate, output_dir=path, eval_fraction=fraction)
            task, own_folder = catalog.tasks()[options.task], dataclasses.replace(folder, path=path)
            run = FineTuningRun(task, own, splits, own_folder, devices)
            if options.dry_run:
                run.run()
            elif runs := seeds.repeat(run):
                trials.setdefault(name, []).append(report.Trial(model, path, runs))
    if not trials:
        return None
    content = report.summary(options.task, list(trials.values()))
    folder.write(TABLE_FILE, text := report.as_text(content))
    staging.write(folder.file(PLOT_FILE), plot.as_png(content))
    formats.write(folder.file(JSON_FILE), content)
    _log.info("\n%s\nSaved as %s, with %s and %s.", text, folder.file(TABLE_FILE), PLOT_FILE, JSON_FILE)
    return content


def _check_models(options: ComparisonOptions, folder: OutputFolder) -> None:
    """Opens every model first, so that a wrong name is not found only after hours of training."""
    for model in options.models.values():
        open_model(model, options, needs_head=False)
        for own in (OutputFolder(folder.file(name)) for name in options.models):
            if own.contains(model):
                raise UserError(f"{model}: the comparison would write its runs there. Choose another --output_dir.")

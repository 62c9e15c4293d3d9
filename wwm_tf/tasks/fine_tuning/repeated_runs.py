"""Repeats a run with several seeds, and reports the best and the mean scores."""

import dataclasses
import gc
import logging

import numpy as np

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.folder_layout import RUN_FOLDER_PREFIX, RUNS_TABLE_FILE
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.tasks.fine_tuning.scoring import Result
from wwm_tf.tasks.scores import aligned

_log = logging.getLogger(__name__)


def repeat(first: FineTuningRun, count: int) -> None:
    """Each run has a folder of its own. The output folder gets the results of the one that is best on dev data."""
    folder = first.folder
    if "eval" not in first.splits:
        raise UserError("--num_runs needs an --eval_file, to choose the best run.")
    present = locations.weights_in(folder.path)
    if present and files.canonical(present.folder) == files.canonical(folder.path):
        raise UserError(f"{folder.path}: holds a single run. Nothing was changed. Choose another --output_dir.")
    runs: dict[str, dict[str, Result]] = {}
    for index in range(count):
        name, seed = f"{RUN_FOLDER_PREFIX}{index + 1}", (first.options.random_seed + index) % 2**31
        _log.info("Run %d of %d, with seed %d.", index + 1, count, seed)
        options = dataclasses.replace(first.options, random_seed=seed)
        own_folder = dataclasses.replace(folder, path=folder.file(name))
        runs[name] = dataclasses.replace(first, options=options, folder=own_folder).run()
        gc.collect()  # A model and its traced steps refer to each other.

    metric = first.data.deciding_metric
    best = max(runs, key=lambda name: runs[name]["eval"].metrics[metric])
    _log.info("By %s on the dev data, the best run is %s. Its model is now that of %s.", metric, best, folder.path)
    model = f"{best}/model.ckpt-{runs[best]['eval'].step}"
    if files.exists(state := folder.file(locations.STATE_FILE)) and f'"{model}"' not in files.read_text(state):
        folder.remove_files(first.result_files)  # They are those of the model that was the best before.
    folder.name_model(model, [model])
    for split, result in runs[best].items():
        result.write(folder, split)
    remarks = (f"{result.remark}\n" for result in runs[best].values() if result.metrics and result.remark)
    table = _table(runs) + "".join(remarks)
    folder.write(RUNS_TABLE_FILE, table)
    _log.info("%s:\n%s", folder.file(RUNS_TABLE_FILE), table.rstrip())


def _table(runs: dict[str, dict[str, Result]]) -> str:
    first = next(iter(runs.values()))
    columns = [(split, metric) for split in first for metric in first[split].metrics if not metric.endswith("loss")]
    rows = {name: [results[split].metrics[metric] for split, metric in columns] for name, results in runs.items()}
    scores = np.array([*rows.values()])
    rows |= {"best": scores.max(axis=0).tolist(), "mean": scores.mean(axis=0).tolist()}
    titles = [f"{split}_{metric.removeprefix('eval_')}" for split, metric in columns]
    return aligned([["run", *titles], *([name, *(f"{value:.4f}" for value in row)] for name, row in rows.items())])

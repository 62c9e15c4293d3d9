"""Repeats a run with several seeds. This is --num_runs, and also one model at one rate in a comparison."""

import dataclasses
import logging
import shutil
from collections.abc import Sequence

import numpy as np

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.folder_layout import RUN_FOLDER_PREFIX, RUNS_TABLE_FILE
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.readers.lines import is_pipe
from wwm_tf.tasks.comparison import run_scores
from wwm_tf.tasks.comparison.run_scores import RunScores
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.tasks.scores import aligned

_log = logging.getLogger(__name__)


def repeat(first: FineTuningRun) -> list[RunScores]:
    """Gives each run a folder of its own, and the output folder the results of the best. Only the chief gets scores."""
    folder, count = first.folder, first.options.num_runs
    if "eval" not in first.splits:
        raise UserError("--num_runs needs an --eval_file or an --eval_fraction, to choose the best run.")
    for file in first.input_files.values():
        if file.json_lines is None and is_pipe(file.path) and not files.is_folder(file.path):
            raise UserError(f"{file}: is a pipe, but each run has to read it. Save it as a file.")
    present = locations.weights_in(folder.path)
    if present and files.canonical(present.folder) == files.canonical(folder.path):
        raise UserError(f"{folder.path}: holds a single run. Nothing was changed. Choose another --output_dir.")
    runs = []
    for index in range(count):
        options = dataclasses.replace(first.options, random_seed=(first.options.random_seed + index) % 2**31)
        own_folder = dataclasses.replace(folder, path=folder.file(_name(index)))
        _log.info("Run %d of %d, with seed %d.", index + 1, count, options.random_seed)
        run = dataclasses.replace(first, options=options, folder=own_folder, is_one_of_several=True)
        if scores := run_scores.finished(run):
            runs.append(scores)
    if runs:
        _adopt_best(first, runs)
        folder.write(RUNS_TABLE_FILE, table := _table(runs) + "".join(f"{remark}\n" for remark in runs[0].remarks))
        _log.info("%s:\n%s", folder.file(RUNS_TABLE_FILE), table.rstrip())
    return runs


def _name(index: int) -> str:
    return f"{RUN_FOLDER_PREFIX}{index + 1}"


def _adopt_best(first: FineTuningRun, runs: Sequence[RunScores]) -> None:
    """Makes the model and the results of the run that is best on dev data those of the output folder."""
    folder, best = first.folder, int(np.argmax([run.sampled["eval"].score for run in runs]))
    name, metric = _name(best), runs[best].deciding_metric
    _log.info("By %s on the dev data, the best run is %s. Its model is now that of %s.", metric, name, folder.path)
    model = f"{name}/model.ckpt-{runs[best].step}"
    if files.exists(state := folder.file(locations.STATE_FILE)):
        is_same_model = f'"{model}"' in files.read_text(state)
        outdated = ("predict",) if "predict" in first.splits else ()
        splits = outdated if is_same_model else ("eval", "predict")
        folder.remove_files([folder.file(result) for split in splits for result in first.options.result_names(split)])
    folder.name_model(model, [model])
    for result in (
        result for split in first.splits if split != "train" for result in first.options.result_names(split)
    ):
        if files.exists(source := folder.file(f"{name}/{result}")):
            with files.open_binary(source) as content, staging.new_file(folder.file(result)) as copy:
                shutil.copyfileobj(content, copy)


def _table(runs: Sequence[RunScores]) -> str:
    metrics = runs[0].metrics
    columns = [(split, metric) for split in metrics for metric in metrics[split] if not metric.endswith("loss")]
    scores = np.array([[run.metrics[split][metric] for split, metric in columns] for run in runs])
    is_error = [metric.endswith("mse") for _, metric in columns]
    rows = {_name(index): row for index, row in enumerate(scores)}
    rows |= {"best": np.where(is_error, scores.min(axis=0), scores.max(axis=0)), "mean": scores.mean(axis=0)}
    titles = [f"{split}_{metric.removeprefix('eval_')}" for split, metric in columns]
    return aligned([["run", *titles], *([name, *(f"{value:.4f}" for value in row)] for name, row in rows.items())])

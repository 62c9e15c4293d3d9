"""Scores one of several runs, and keeps the scores in its folder, so that a finished run is not loaded again."""

import dataclasses
import gc
import hashlib
import logging
import os
from collections.abc import Iterator
from typing import Any

from wwm_tf.checkpoints import folder_layout, locations
from wwm_tf.io import files, formats
from wwm_tf.options import fields_of, is_path
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks import overlap
from wwm_tf.tasks.comparison import intervals
from wwm_tf.tasks.comparison.intervals import SampledScore
from wwm_tf.tasks.fine_tuning.options import RUN_SCORES_FILE, SPLITS
from wwm_tf.tasks.fine_tuning.run import FineTuningRun
from wwm_tf.tasks.fine_tuning.scoring import Result

# These do not change a run, or what they name is compared in another way.
_NOT_COMPARED = {"num_runs", "output_dir", "data_dir", "init_checkpoint", "teacher", "unlabelled_file"}
_NOT_COMPARED |= {name for split in SPLITS for name in (f"{split}_file", f"do_{split}")}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RunScores:
    """The dictionaries have "eval", and "predict" if that file has labels."""

    seed: int
    learning_rate: float
    step: int  # The step of the run's best checkpoint.
    deciding_metric: str
    metrics: dict[str, dict[str, float]]
    sampled: dict[str, SampledScore]  # The deciding metric.
    remarks: list[str]


def finished(run: FineTuningRun) -> RunScores | None:
    """Trains and scores as much as is left to do. Only the chief gets the scores."""
    path, inputs = run.folder.file(RUN_SCORES_FILE), list(_inputs(run)) if run.devices.is_chief else []
    kept = formats.read(path) if run.devices.is_chief and files.exists(path) else {}
    if run.devices.from_chief(int(bool(kept) and kept.pop("digest", None) == _digest(run, inputs))):
        _log.info("Nothing is left to do in %s.", run.folder.path)
        return _from_json(run, kept) if kept else None
    results = {split: result for split, result in run.run().items() if result.metrics}
    gc.collect()  # A model and its traced steps refer to each other.
    if not run.devices.is_chief:
        return None
    kept = {
        "learning_rate": run.folder.read_run()["identity"]["learning_rate"],
        "step": results["eval"].step,
        "deciding_metric": (metric := run.data.deciding_metric),
        "metrics": {split: result.metrics for split, result in results.items()},
        "sampled": {split: vars(_sampled(run, own)) for split, own in results.items() if metric in own.metrics},
        "remarks": [result.remark for result in results.values() if result.remark],
    }
    formats.write(path, kept | {"digest": _digest(run, inputs)})
    return _from_json(run, kept)


def _from_json(run: FineTuningRun, kept: dict[str, Any]) -> RunScores:
    values = {name: kept[name] for name in fields_of(RunScores) if name in kept}
    values["sampled"] = {split: SampledScore(**sampled) for split, sampled in kept["sampled"].items()}
    return RunScores(run.options.random_seed, **values)


def _sampled(run: FineTuningRun, result: Result) -> SampledScore:
    def score(numbers: list[int]) -> float | None:
        scores = run.data.score(*([side[at] for at in numbers] for side in (result.examples, result.predictions)))
        return None if scores is None else scores.metrics[run.data.deciding_metric]

    return intervals.sample(score, overlap.groups(result.examples))


def _inputs(run: FineTuningRun) -> Iterator[object]:
    """Yields all that the run's results depend on. Files count by their content, so they may be moved."""
    for model in filter(None, (run.options.init_checkpoint, getattr(run.options, "teacher", None))):
        yield locations.find_weights(model).fingerprint()
    yield from ((split, _content(file)) for split, file in run.input_files.items())
    for name in sorted(fields_of(run.options).keys() - _NOT_COMPARED):
        if (value := getattr(run.options, name)) is not None and is_path(name):
            yield name, [_content(DataFile(path)) for item in files.split_list(value) for path in files.matching(item)]
        elif value is not None:
            yield name, value


def _content(file: DataFile) -> object:
    if file.json_lines is not None:
        return file.json_lines
    stored = file.path
    while stored and not files.exists(stored):  # It names a member of an archive, or a sheet of a workbook.
        stored = os.path.dirname(stored)
    return (files.digest(stored), file.path.removeprefix(stored)) if files.is_regular(stored) else file.path


def _digest(run: FineTuningRun, inputs: list[object]) -> str:
    """It includes the run's own files, so it changes if the run was trained further or a result was removed."""
    own = (run.folder.file(folder_layout.RUN_FILE), run.folder.file(folder_layout.STATE_FILE), *run.result_files)
    content = [*inputs, *(files.exists(path) and files.digest(path) for path in own)]
    return hashlib.sha256(ascii(content).encode()).hexdigest()

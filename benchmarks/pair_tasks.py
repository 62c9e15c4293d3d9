"""Training and prediction for sentence embeddings and multiple choice, each beside its usual library."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import measure
from wwm_tf import catalog
from wwm_tf.readers.data_file import DataFile


@dataclasses.dataclass(frozen=True)
class Case:
    task: str
    task_name: str
    file: str
    peer: str
    batch_size: int
    steps: int
    peer_steps: int
    predicted: int  # The number of examples to predict.
    as_list: Callable[[Any], list[Any]]  # What the peer gets of an example.


EMBEDDING = Case(
    "embedding", "stsb", "sts_b/sts-b-dev.txt", "sentence-transformers", 32, 5, 2, 120,
    lambda pair: [pair.text, pair.text_b, pair.score],
)  # fmt: skip
MULTIPLE_CHOICE = Case(
    "multiple_choice", "c3", "c3/c3-d-dev.json", "transformers", 2, 6, 3, 12,
    lambda question: [question.text, question.choices, question.passage],
)  # fmt: skip


def run(case: Case, corpus: Path, folder: Path, model: str = measure.MODEL) -> None:
    """The rates are real tokens a second. The peer starts from the bundle of the model that wwm_tf has trained."""
    file, task = measure.reference_data() / case.file, catalog.tasks()[case.task]
    data = task.files(task.options(output_dir="unused", train_file=str(file)))
    examples = data.read(DataFile(str(file)), None, needs_labels=True)
    (listed := folder / "examples.json").write_text(json.dumps(list(map(case.as_list, examples))))
    trained = measure.wwm_tf(
        f"run_{case.task}",
        train_file=file,
        init_checkpoint=model,
        task_name=case.task_name,
        train_batch_size=case.batch_size,
        num_train_epochs=case.steps * case.batch_size / len(examples),
        output_dir=folder / "model",
    )
    measure.wwm_tf("convert_to_pytorch", folder / "model", folder / "bundle")
    arguments = (case.task, folder / "bundle", listed, case.batch_size, case.peer_steps, case.predicted)
    ours, theirs = (
        json.loads(measure.python("-m", "benchmarks.peer_pair_tasks", who, *arguments).output.splitlines()[-1])
        for who in ("wwm_tf", "peer")
    )
    training_rate, _ = measure.training_rate(folder / "model", trained)
    measure.table("Data", "Work", "wwm_tf", f"`{case.peer}`", "Its batches")
    for work, rate, batches in [
        ("train", training_rate, "random"),
        ("train", training_rate, "grouped"),
        ("predict", ours["predict grouped"], "grouped"),
    ]:
        other = theirs[f"{work} {batches}"]
        measure.row(case.task_name, work, f"{rate:.0f}", f"{other:.0f} ({rate / other:.1f}x)", batches)

"""Runs a loaded model's head on examples, and scores its predictions."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from wwm_tf.options import build, check_known, fields_of
from wwm_tf.readers.unknown_text import refuse_mostly_unknown
from wwm_tf.serving.texts import in_groups
from wwm_tf.tasks import overlap
from wwm_tf.tasks.fine_tuning.options import Examples, FineTuningOptions, as_file
from wwm_tf.tasks.processor import Processor
from wwm_tf.tasks.task import Task
from wwm_tf.training.options import TRAINING


def predictions(runtime: Any, method: str, processor: Processor[Any, Any, Any], examples: Sequence[Any]) -> list[Any]:
    def predict(group: Sequence[Any]) -> list[Any]:
        rows, decode = processor.encode(group)
        outputs = dict(runtime(method, rows))
        return decode([outputs[row] for row in range(len(rows))])

    return predict(examples) if processor.compares_examples and examples else in_groups(predict, examples)


def evaluate(
    task: Task, runtime: Any, training_digests: np.ndarray, examples: Examples, keywords: dict[str, Any]
) -> dict[str, float]:
    """`keywords` may hold the task's own options, except for those that are about training or prediction files."""
    shared = fields_of(FineTuningOptions).keys() - {"input_encoding"}
    check_known(
        keywords,
        [
            name
            for name, field in fields_of(task.options).items()
            if name not in shared and TRAINING not in field.metadata["needs"]
        ],
    )
    options = build(task.options, keywords | {"eval_file": as_file("examples", examples), "output_dir": os.devnull}, "")
    data, file = task.files(options), options.file("eval")
    assert file
    description = data.without_training(runtime.methods.description)
    head = data.stored_head(description.settings.head)
    data.configure(processor := task.processor(description.with_settings(head=head), runtime.methods.read_weight))
    read = data.read(file, head, needs_labels=True)
    refuse_mostly_unknown(file, map(overlap.main_text, read), processor.tokenizer)
    metrics = data.score(read, predictions(runtime, task.method, processor, read)).metrics
    if count := overlap.count(training_digests, read):
        metrics[overlap.METRIC] = count
    return {name.removeprefix("eval_"): value for name, value in metrics.items()}

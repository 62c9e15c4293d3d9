"""Converts a model, and checks on sample texts that transformers gets the same results from the bundle."""

import contextlib
import importlib.util
import json
import logging
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf import catalog
from wwm_tf.checkpoints import conversion, loading, transformers_heads
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.runtime.rows import Outputs, Rows
from wwm_tf.serving import transformers_probe
from wwm_tf.serving.keras_runtime import KerasRuntime
from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close
from wwm_tf.text import inputs

# Takes the arguments of transformers_probe.run, and returns its result.
type Probe = Callable[..., dict[str, Any]]


def convert_and_check(description: Description, tensors: Mapping[str, np.ndarray], folder: str) -> str:
    """Writes a model to `folder` as a PyTorch bundle. Returns sentences that say what was checked."""
    missing = [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]
    variant = next((variant.name for variant in description.config.variants), None)
    if variant or missing:
        conversion.to_pytorch(description, tensors, folder)
        cause = f"that has no class for {variant}" if variant else f"that needs `pip install {' '.join(missing)}`"
        return f"{conversion.READ_BACK} It was not run in transformers, because {cause}."
    summaries = [conversion.READ_BACK]
    with started_probe(folder) as probe:
        conversion.to_pytorch(
            description, tensors, folder, lambda *bundle: summaries.append(_check(probe, folder, *bundle))
        )
    return " ".join(summaries)


@contextlib.contextmanager
def started_probe(folder: str) -> Iterator[Probe]:
    """Starts a process for transformers, which answers one request. Messages call the bundle `folder`."""

    def ask(**request: Any) -> dict[str, Any]:
        output, errors = process.communicate(json.dumps(request))
        if process.returncode:
            cause = (errors.strip().splitlines() or [f"exit status {process.returncode}"])[-1]
            raise UserError(f"{folder}: transformers could not run the bundle ({cause}). Nothing was saved.")
        return json.loads(output.splitlines()[-1])

    # -P keeps the script's folder off the module path, where its neighbours could hide other packages.
    command, pipe = [sys.executable, "-P", transformers_probe.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace") as process:
        try:
            yield ask
        finally:
            process.kill()


def _check(probe: Probe, folder: str, staged: str, description: Description, loaded: loading.Loaded) -> str:
    # The bundle's tokenizer inserts no tokens, so ours must not either.
    kind, head = _check_class(description, loaded), description.settings.head
    description = description.with_settings(variants=(), head=None if kind is PipelineCheck else head)
    logger = logging.getLogger("wwm_tf.tasks")
    with tf.device("CPU:0"), contextlib.ExitStack() as cleanup:  # A GPU multiplies in less than float32 precision.
        cleanup.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)  # It would report our overlong samples to the user.
        runtime = KerasRuntime(description, loaded.tensors)
        methods = runtime.methods

        def run(rows: Rows) -> list[Outputs]:
            outputs = runtime.computation(methods.names[0])(tf.nest.map_structure(tf.constant, rows.batch()))
            return [{name: values[row].numpy() for name, values in outputs.items()} for row in range(len(rows))]

        with_head = methods.description.with_settings(head=head)  # A head that is not run still decides the tokens.
        check = kind(with_head, methods.processor if methods.task else methods.mask_filler, run)
        text, items = check.fitted(SAMPLE_TEXTS[0]), check.inputs()
        theirs = probe(folder=staged, pipeline=check.pipeline, text=text, inputs=items, calls=check.calls)
        row = inputs.joined(description.known_vocabulary, check.tokens(text))
        states = runtime.model.encoder(tf.nest.map_structure(tf.constant, Rows([row]).batch()))[-1][0]
        if theirs["ids"] != row["input_ids"].tolist():
            difference = f"token ids for {text!r}"
        elif not are_close(states, theirs["states"]):
            difference = "hidden states"
        elif not all(all(check.agreements(item, *found)) for item, found in zip(items, theirs["results"], strict=True)):
            difference = f"{check.pipeline} results"
        else:
            return f"On sample texts, transformers {theirs['version']} computes the same {check.summary}."
    raise UserError(f"{folder}: transformers computes other {difference} from the bundle. Nothing was saved.")


def _check_class(description: Description, loaded: loading.Loaded) -> type[PipelineCheck]:
    """Returns the fullest check that this model's bundle allows."""
    if not (head := description.settings.head):
        return _MaskCheck if loaded.fills_masks else PipelineCheck
    task = catalog.task_of(head)
    if not (
        task.check_class and (transformers_heads.script(description) or transformers_heads.usable_head(description))
    ):
        return PipelineCheck
    kind = task.resolve(task.check_class)
    return kind if kind.suits(head) else PipelineCheck


class _MaskCheck(PipelineCheck):
    pipeline, summary = "fill-mask", "token ids, hidden states and fill-mask results"

    def inputs(self) -> list[Any]:
        return [self.fitted(text, spare_tokens=1) + "[MASK]" for text in SAMPLE_TEXTS]

    def agreements(self, item: Any, *results: Any) -> Iterator[object]:
        ours = self.run(self.processor.encode([item])[0])[0]["probabilities"][0]
        scores = [found["score"] for found in results[0]]
        yield are_close(ours[[found["token"] for found in results[0]]], scores) and are_close(ours.max(), scores[0])

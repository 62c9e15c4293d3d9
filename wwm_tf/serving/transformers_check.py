"""Converts a model, and checks on sample texts that transformers gets the same results from the bundle."""

import contextlib
import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from wwm_tf.checkpoints import conversion, loading, variant_bundles
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import StoredModel
from wwm_tf.errors import UserError
from wwm_tf.serving import transformers_probe
from wwm_tf.serving.comparisons import comparison_for

# Takes the arguments of transformers_probe.run, and returns its result.
type Probe = Callable[..., dict[str, Any]]


def convert_and_check(source: StoredModel, folder: str) -> str:
    """Writes `source` to `folder` as a PyTorch bundle. Returns sentences that say what was checked."""
    missing = [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]
    variant = variant_bundles.foreign_class(source.description.config)
    if variant or missing:
        conversion.to_pytorch(source, folder)
        cause = f"that has no class for {variant}" if variant else f"that needs `pip install {' '.join(missing)}`"
        return f"{conversion.READ_BACK} It was not run in transformers, because {cause}."
    summaries = [conversion.READ_BACK]
    with started_probe(folder) as probe:
        conversion.to_pytorch(source, folder, lambda *bundle: summaries.append(_check(probe, folder, *bundle)))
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
    with tf.device("CPU:0"):  # A GPU multiplies in less than float32 precision.
        comparison = comparison_for(description, loaded)
        theirs = probe(folder=staged, task=comparison.task, text=comparison.text, inputs=comparison.inputs)
        if difference := comparison.difference(theirs):
            raise UserError(f"{folder}: transformers computes other {difference} from the bundle. Nothing was saved.")
    return f"On sample texts, transformers {theirs['version']} computes the same {comparison.summary}."

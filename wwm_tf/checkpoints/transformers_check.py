"""Checks that transformers, loading a bundle, computes what our model does."""

import contextlib
import json
import logging
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import tf_keras

from wwm_tf.checkpoints import transformers_probe
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.head_configs import TaggerConfig

_PROBE_TEXT = "全词遮蔽的 BERT，2019 年。"
_TOLERANCE = 1e-4

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def started_probe() -> Iterator[subprocess.Popen[str]]:
    """It takes seconds to import transformers, which it can spend while the bundle is being written."""
    # -P keeps the script's folder off the module path, where its neighbours could hide other packages.
    command, pipe = [sys.executable, "-P", transformers_probe.__file__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace") as probe:
        try:
            yield probe
        finally:
            probe.kill()


def check(
    probe: subprocess.Popen[str], staged: str, model: tf_keras.Model, description: Description, folder: str
) -> None:
    output, errors = probe.communicate(json.dumps([staged, _PROBE_TEXT]))
    if probe.returncode:
        cause = (errors.strip().splitlines() or [f"exit status {probe.returncode}"])[-1]
        raise UserError(f"{folder}: transformers could not load the bundle ({cause}). Nothing was saved.")
    theirs = json.loads(output.splitlines()[-1])
    our_ids = description.tokenizer().tokenize(_PROBE_TEXT).ids[: description.config.max_position_embeddings - 2]
    if theirs["ids"][1:-1] != our_ids.tolist():
        raise UserError(f"{folder}: transformers tokenizes {_PROBE_TEXT!r} differently. Nothing was saved.")

    ids = np.array([theirs["ids"]], np.int32)
    inputs = {"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": np.zeros_like(ids)}
    ours = {"states": model.encoder(inputs)[-1][0]}
    if "logits" in theirs and description.settings.head:
        if isinstance(description.settings.head, TaggerConfig):  # Ours has none for [CLS].
            inputs["character_positions"] = np.arange(1, ids.size, dtype=np.int32)[None]
            theirs["logits"] = theirs["logits"][1:]
        ours["logits"] = model(inputs)[0]
    for name, values in ours.items():
        gap = np.abs(values.numpy() - theirs[name]).max()
        if not gap <= _TOLERANCE * max(1.0, np.abs(theirs[name]).max()):  # Also false for NaN.
            raise UserError(f"{folder}: transformers computes other {name} (off by {gap:.2g}). Nothing was saved.")
        _log.info("transformers loads it and computes the same %s: the largest difference is %.1e.", name, gap)

"""A fixture that spares each conversion the seconds that a new process needs to import transformers."""

import contextlib
import json

import pytest


@pytest.fixture(autouse=True)
def in_process_probe(monkeypatch):
    """The converter's check runs in this process. Commands that are started as processes still use their own."""
    from wwm_tf.serving import transformers_check, transformers_probe  # conftest.py imports TensorFlow first.

    def probe(**request):
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        return json.loads(json.dumps(transformers_probe.run(**request), default=float))

    monkeypatch.setattr(transformers_check, "started_probe", lambda folder: contextlib.nullcontext(probe))

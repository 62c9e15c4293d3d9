"""Runs a bundle in transformers. It reads a request as JSON from standard input, and prints the results as JSON.

It runs as a process of its own. Importing transformers takes seconds, which pass while the bundle is written, and
with some CUDA builds of PyTorch that import crashes a process that has already loaded TensorFlow.
"""

import json
import os
import runpy
import sys
from typing import Any


def run(folder: str, pipeline: str, text: str, inputs: list[Any], calls: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the ids and hidden states of `text`, and the results for the `inputs`. See `PipelineCheck`."""
    import torch
    import transformers

    if ":" in pipeline:
        script, name = pipeline.split(":")
        loaded = runpy.run_path(os.path.join(folder, script))[name](folder)
    else:
        loaded = transformers.pipeline(pipeline, model=folder, device="cpu")
    arguments = [item if isinstance(item, list) else [item] for item in inputs]
    results = [[loaded(*item, **keywords) for keywords in calls] for item in arguments]
    ids = loaded.tokenizer(text)["input_ids"]
    with torch.no_grad():
        states = loaded.model.base_model(torch.tensor([ids])).last_hidden_state[0].tolist()
    return {"version": transformers.__version__, "ids": ids, "states": states, "results": results}


def main() -> None:
    import transformers.models.bert.modeling_bert  # Before the wait for the bundle.
    import transformers.pipelines  # noqa: F401

    print(json.dumps(run(**json.load(sys.stdin)), default=float))


if __name__ == "__main__":
    main()

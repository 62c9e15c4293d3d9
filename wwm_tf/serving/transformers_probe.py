"""Runs a bundle in transformers. It reads a request as JSON from standard input, and prints the results as JSON.

It runs as a process of its own. Importing transformers takes seconds, which pass while the bundle is written, and
with some CUDA builds of PyTorch that import crashes a process that has already loaded TensorFlow.
"""

import json
import os
import runpy
import sys
from typing import Any


def run(folder: str, task: str | None, text: str, inputs: list[Any]) -> dict[str, Any]:
    """Returns the ids and hidden states of `text`, and the result of `task` for each of the `inputs`."""
    import torch
    import transformers

    results: list[Any] = []
    if task == "question-answering":
        loaded = runpy.run_path(os.path.join(folder, "answer.py"))["QuestionAnswerer"](folder)
        results = [loaded(*pair) for pair in inputs]
    else:
        loaded = transformers.pipeline(task or "feature-extraction", model=folder, device="cpu")  # type: ignore[call-overload]
    if task == "fill-mask":
        results = [loaded(item) for item in inputs]
    elif task == "text-classification":
        results = [loaded(item, truncation=True, top_k=None) for item in inputs]
    elif task == "token-classification":
        results = [[loaded(item, ignore_labels=[]), loaded(item, aggregation_strategy="simple")] for item in inputs]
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

"""Exports a bundle with the ONNX exporter of PyTorch. It takes the bundle, the new file, and keywords as JSON.

It runs as a process of its own, for the same reasons as transformers_probe.py.
"""

import json
import sys
from pathlib import Path
from typing import Any

INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def export(bundle: str, file: str, has_head: bool, pooling: dict[str, Any] | None) -> None:
    import torch
    import transformers

    (name,) = json.loads(Path(bundle, "config.json").read_text("utf-8"))["architectures"]
    kind = getattr(transformers, name.replace("PreTraining", "MaskedLM") if has_head else "BertModel")

    class Graph(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = kind.from_pretrained(bundle, attn_implementation="eager")

        def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> dict[str, Any]:
            given = (input_ids, attention_mask, token_type_ids)
            if name.endswith("MultipleChoice"):  # Each row is one choice, so questions may differ in their number.
                return {"logits": self.model(*(tensor[:, None] for tensor in given)).logits[:, 0]}
            outputs = {key: value for key, value in self.model(*given).items() if key != "pooler_output"}
            if pooling:
                outputs["sentence_embedding"] = _pooled(outputs["last_hidden_state"], attention_mask, **pooling)
            return outputs

    graph, ids = Graph().eval(), torch.ones(2, 5, dtype=torch.int64)
    sample = (ids, ids.clone(), torch.zeros_like(ids))
    torch.onnx.export(
        graph,
        sample,
        file,
        input_names=INPUTS,
        output_names=list(graph(*sample)),
        dynamic_shapes=[{0: "batch", 1: "length"}] * len(INPUTS),
        external_data=False,
        verbose=False,
    )
    _remove_stack_traces(file)


def _pooled(states: Any, mask: Any, mode: str, normalizes: bool) -> Any:
    import torch

    weights = mask[:, :, None].to(states.dtype)
    if mode == "mean":
        vectors = (states * weights).sum(1) / weights.sum(1)
    else:
        vectors = states[:, 0] if mode == "cls" else states.masked_fill(weights == 0, -1e9).amax(1)
    return torch.nn.functional.normalize(vectors) if normalizes else vectors


def _remove_stack_traces(file: str) -> None:
    """The exporter notes on each node where it came from, with this machine's paths."""
    import onnx

    model = onnx.load(file, load_external_data=False)
    for part in (model.graph, *model.graph.node, *(node for function in model.functions for node in function.node)):
        part.ClearField("metadata_props")
    onnx.save(model, file)


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))

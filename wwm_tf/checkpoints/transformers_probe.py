"""Prints, as JSON, the ids, states and logits that transformers gets for the bundle and text on standard input.

It runs as a process of its own. With a CUDA build of PyTorch, transformers imports Triton, and loading that
after TensorFlow crashes the process.
"""

import json
import sys


def main() -> None:
    import torch
    import transformers
    import transformers.models.bert.modeling_bert  # Before the wait for the bundle.

    folder, text = json.load(sys.stdin)
    encoded = transformers.AutoTokenizer.from_pretrained(folder)(text, truncation=True)
    architecture = transformers.AutoConfig.from_pretrained(folder).architectures[0]
    model = getattr(transformers, architecture).from_pretrained(folder)
    with torch.no_grad():
        outputs = model(torch.tensor([encoded["input_ids"]]), output_hidden_states=True)
    result = {"ids": encoded["input_ids"], "states": outputs.hidden_states[-1][0].tolist()}
    if "start_logits" in outputs:
        result["logits"] = torch.stack([outputs.start_logits[0], outputs.end_logits[0]], dim=-1).tolist()
    elif architecture.endswith("Classification"):
        result["logits"] = outputs.logits[0].tolist()
    print(json.dumps(result))


if __name__ == "__main__":
    main()

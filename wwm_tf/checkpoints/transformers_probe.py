"""Prints, as JSON, the ids and hidden states that transformers gets from a bundle for the text on standard input.

It runs as a process of its own. With a CUDA build of PyTorch, transformers imports Triton, and loading that
after TensorFlow crashes the process.
"""

import json
import sys


def main(folder: str) -> None:
    import torch
    import transformers

    encoded = transformers.AutoTokenizer.from_pretrained(folder)(json.load(sys.stdin), truncation=True)
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(folder)(torch.tensor([encoded["input_ids"]]))[0]
    print(json.dumps({"ids": encoded["input_ids"], "states": states[0].tolist()}))


if __name__ == "__main__":
    main(sys.argv[1])

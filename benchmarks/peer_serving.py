"""Times one method from text to result, in wwm_tf or in transformers at its best, and prints the times as JSON."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import psutil

Method = Callable[[list[list[str]]], object]  # Takes rows of one text or two.

_HEADS = {"embed": "", "fill_mask": "ForMaskedLM", "classify": "ForSequenceClassification"}
_HEADS |= {"tag": "ForTokenClassification", "answer": "ForQuestionAnswering"}
_POSITIONS = 2048


def ours(path: str, method: str) -> Method:
    import wwm_tf

    call = getattr(wwm_tf.load(path), method)
    return lambda rows: call(*zip(*rows, strict=True))


def hugging_face(path: str, method: str) -> Method:
    """Rows of like length are batched. It stops at the logits, and decodes nothing."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(path, local_files_only=True)
    model = getattr(transformers, f"AutoModel{_HEADS[method]}").from_pretrained(path, local_files_only=True)
    length = 256 if method in ("classify", "tag") else 512

    @torch.inference_mode()
    def call(rows: list[list[str]]) -> None:
        encoded = (tokenizer(*row, truncation=True, max_length=length) for row in rows)
        waiting = sorted(encoded, key=lambda row: -len(row["input_ids"]))
        while waiting:
            size = _POSITIONS // len(waiting[0]["input_ids"])
            model(**tokenizer.pad(waiting[:size], return_tensors="pt"))
            waiting = waiting[size:]

    return call


def main() -> None:
    name, path, method, texts_file = sys.argv[1:]
    with open(texts_file) as stream:
        rows = json.load(stream)
    call = (hugging_face if name == "transformers" else ours)(path, method)

    def seconds(chosen: list[list[str]]) -> float:
        started = time.perf_counter()
        call(chosen)
        return time.perf_counter() - started

    call(rows[:1])
    first = time.time() - psutil.Process().create_time()
    singles = [seconds([row]) for row in rows[:21]]
    print(json.dumps([first, statistics.median(singles), len(rows) / seconds(rows)]))


if __name__ == "__main__":
    main()

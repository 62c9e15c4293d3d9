"""Times embeddings in sentence-transformers, or multiple choice in transformers, and prints real tokens a second.

The peers train with fused AdamW on batches that are ready. Prediction is timed from text to result, also for wwm_tf.
"""

import argparse
import itertools
import json
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_POSITIONS = 2048

type Examples = Sequence[list[Any]]


class Embeddings:
    """An example is two texts and their score."""

    def __init__(self, bundle: str) -> None:
        import sentence_transformers
        from sentence_transformers.sentence_transformer.losses import CoSENTLoss

        self.model = sentence_transformers.SentenceTransformer(bundle, device="cpu", local_files_only=True)
        self._loss = CoSENTLoss(self.model)

    def loss_for(self, examples: Examples) -> Callable[[], Any]:
        import torch

        *sides, scores = zip(*examples, strict=True)
        features = [self.model.preprocess(list(texts)) for texts in sides]
        return lambda: self._loss(features, torch.tensor(scores))

    def predict(self, examples: Examples) -> None:
        self.model.encode([text for example in examples for text in example[:2]])  # It sorts them by length.


class Choices:
    """An example is a question, its choices and its context."""

    def __init__(self, bundle: str) -> None:
        import transformers

        self._tokenizer = transformers.AutoTokenizer.from_pretrained(bundle)
        self.model = transformers.AutoModelForMultipleChoice.from_pretrained(bundle)

    def loss_for(self, examples: Examples) -> Callable[[], Any]:
        """The rows go in as one flat batch, so that a question with fewer choices needs no rows of padding."""
        batch, sizes = self._padded(self._rows(examples)), [len(choices) for _, choices, _ in examples]
        return lambda: -sum(own.log_softmax(0)[0] for own in self.model(**batch).logits[0].split(sizes)) / len(sizes)

    def predict(self, examples: Examples) -> None:
        waiting = sorted(self._rows(examples), key=lambda row: -len(row["input_ids"]))
        while waiting:
            size = max(_POSITIONS // len(waiting[0]["input_ids"]), 1)
            self.model(**self._padded(waiting[:size]))
            waiting = waiting[size:]

    def _rows(self, examples: Examples) -> list[Any]:
        return [self._tokenizer(*texts, truncation=True) for example in examples for texts in _texts_of(example)]

    def _padded(self, rows: list[Any]) -> dict[str, Any]:
        return {name: tensor[None] for name, tensor in self._tokenizer.pad(rows, return_tensors="pt").items()}


def _texts_of(example: list[Any]) -> list[Any]:
    """Returns the one or two texts of each of an example's rows."""
    if isinstance(example[1], str):
        return [(example[0],), (example[1],)]
    return [(example[2], f"{example[0]} {choice}") for choice in example[1]]


def _token_counts(bundle: str, examples: Examples) -> list[list[int]]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{bundle}/tokenizer.json")
    tokenizer.enable_truncation(json.loads(Path(bundle, "tokenizer_config.json").read_text())["model_max_length"])
    return [[len(tokenizer.encode(*texts)) for texts in _texts_of(example)] for example in examples]


def _seconds(work: Callable[[Any], object], warm_up: Any, items: Sequence[Any]) -> float:
    work(warm_up)
    started = time.perf_counter()
    for item in items:
        work(item)
    return time.perf_counter() - started


def _training_rates(peer: Any, examples: Examples, counts: list[list[int]], size: int, steps: int) -> dict[str, float]:
    import torch

    optimizer = torch.optim.AdamW(peer.model.train().parameters(), 2e-5, fused=True)

    def step(loss: Callable[[], Any]) -> None:
        loss().backward()
        torch.nn.utils.clip_grad_norm_(peer.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    shuffled, rates = random.Random(0).sample(range(len(examples)), len(examples)), {}
    # Batches from evenly spaced places in the order of length are grouping as perfect as it can be.
    for name, order in (("random", shuffled), ("grouped", sorted(shuffled, key=lambda number: max(counts[number])))):
        starts = ((2 * index + 1) * (len(order) - size) // (2 * steps) for index in range(steps))
        batches = [order[start : start + size] for start in starts]
        warm_up, *losses = (peer.loss_for([examples[number] for number in batch]) for batch in [batches[0], *batches])
        tokens = sum(sum(counts[number]) for number in itertools.chain.from_iterable(batches))
        rates[f"train {name}"] = tokens / _seconds(step, warm_up, losses)
    return rates


def _our_prediction(task: str, bundle: str) -> Callable[[Examples], object]:
    import wwm_tf

    (model := wwm_tf.load(bundle)).expect_many_calls()  # Tracing is start-up, so it belongs to the first call.
    if task == "embedding":
        return lambda examples: model.embed([text for example in examples for text in example[:2]])
    return lambda examples: model.choose(*zip(*examples, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("who", choices=["wwm_tf", "peer"])
    parser.add_argument("task", choices=["embedding", "multiple_choice"])
    parser.add_argument("bundle")
    parser.add_argument("examples", type=Path, help="a JSON list of examples")
    for name in ("batch_size", "steps", "predicted"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    examples = json.loads(given.examples.read_text())
    counts, chosen = _token_counts(given.bundle, examples), slice(None, None, len(examples) // given.predicted)
    if given.who == "wwm_tf":
        rates, predict = {}, _our_prediction(given.task, given.bundle)
    else:
        import torch

        peer = (Embeddings if given.task == "embedding" else Choices)(given.bundle)
        rates = _training_rates(peer, examples, counts, given.batch_size, given.steps)
        peer.model.eval()
        predict = torch.inference_mode()(peer.predict)
    seconds = _seconds(predict, examples[chosen][::4], [examples[chosen]])
    print(json.dumps(rates | {"predict grouped": sum(map(sum, counts[chosen])) / seconds}))


if __name__ == "__main__":
    main()

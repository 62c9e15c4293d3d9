"""Trains and runs BERT-base with a task's head in transformers or Model Garden, and prints real tokens a second.

The peers get token ids that are ready, so they are timed without reading, tokenizing or decoding.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Step = Callable[[np.ndarray], object]  # Takes ids, [batch, length], padded with zeros.

CLASSES = {"run_classifier": 2, "run_ner": 28, "run_squad": 2, "multi_label": 10, "regression": 1, "global_pointer": 9}


def hugging_face(runner: str) -> tuple[Step, Step]:
    import torch
    import transformers

    from benchmarks.peer_global_pointer import BertForGlobalPointer

    kind = {
        "run_ner": transformers.BertForTokenClassification,
        "run_squad": transformers.BertForQuestionAnswering,
        "global_pointer": BertForGlobalPointer,
    }.get(runner, transformers.BertForSequenceClassification)
    model = kind(transformers.BertConfig(vocab_size=21128, num_labels=CLASSES[runner]))
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)

    def targets(ids: torch.Tensor) -> dict[str, torch.Tensor]:
        """BertForSequenceClassification chooses its loss by the labels' type and number."""
        zeros = ids[:, 0] * 0
        if runner == "run_squad":
            return {"start_positions": zeros, "end_positions": zeros}
        if runner in ("multi_label", "regression"):
            return {"labels": torch.zeros(len(ids), CLASSES[runner])}
        if runner == "global_pointer":  # Each row has an entity of one character.
            return {"labels": torch.stack([torch.arange(len(ids)), zeros, zeros + 1, zeros + 1])}
        return {"labels": torch.where(ids > 0, 0, -100) if runner == "run_ner" else zeros}

    def train(array: np.ndarray) -> None:
        ids = torch.tensor(array)
        model.train()(input_ids=ids, attention_mask=ids > 0, **targets(ids)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    def predict(array: np.ndarray) -> None:
        with torch.inference_mode():
            model.eval()(input_ids=torch.tensor(array), attention_mask=torch.tensor(array > 0))

    return train, predict


def model_garden(runner: str) -> tuple[Step, Step]:
    import tensorflow as tf
    import tf_keras
    from official.nlp.modeling import networks

    encoder, head = networks.BertEncoderV2(vocab_size=21128, type_vocab_size=2), tf_keras.layers.Dense(CLASSES[runner])
    optimizer = tf_keras.optimizers.AdamW(2e-5, 0.01, global_clipnorm=1.0, jit_compile=False)

    def logits_of(ids: tf.Tensor, training: bool) -> tf.Tensor:
        inputs = {"input_word_ids": ids, "input_mask": tf.sign(ids), "input_type_ids": tf.zeros_like(ids)}
        return head(
            encoder(inputs, training=training)["pooled_output" if runner == "run_classifier" else "sequence_output"]
        )

    def train(ids: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.nn.log_softmax(logits_of(ids, True))[..., 0])
        variables = encoder.trainable_variables + head.trainable_variables
        pairs = zip(tape.gradient(loss, variables), variables, strict=True)
        optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return loss

    def as_step(function: Callable[[tf.Tensor], tf.Tensor]) -> Step:
        graph = tf.function(function, [tf.TensorSpec([None, None], tf.int32)])
        return lambda ids: graph(ids.astype(np.int32)).numpy()

    return as_step(train), as_step(lambda ids: logits_of(ids, False))


def grouped(rows: Sequence[list[int]], batch_size: int, count: int) -> list[np.ndarray]:
    """Batches from evenly spaced places in the order of length: grouping as perfect as it can be."""
    ordered = sorted(rows, key=len)
    starts = ((2 * index + 1) * (len(rows) - batch_size) // (2 * count) for index in range(count))
    return [padded(ordered[start : start + batch_size], len(ordered[start + batch_size - 1])) for start in starts]


def padded(rows: Sequence[list[int]], length: int) -> np.ndarray:
    return np.array([row + [0] * (length - len(row)) for row in rows])


def seconds(step: Step, batches: Sequence[np.ndarray]) -> float:
    started = time.perf_counter()
    for batch in batches:
        step(batch)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["transformers", "model_garden"])
    parser.add_argument("runner", choices=CLASSES, help="a runner with its usual head, or another head")
    parser.add_argument("rows", help="a JSON list of lists of token ids")
    for name in ("length", "batch_size", "grouped_batches"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    with open(given.rows) as stream:
        rows = json.load(stream)
    steps = (hugging_face if given.peer == "transformers" else model_garden)(given.runner)
    full, mean_length = padded(rows[: given.batch_size], given.length), np.mean([len(row) for row in rows])
    rates: dict[str, Any] = {}
    for name, step in zip(("train", "predict"), steps, strict=True):
        batches, times_padded = grouped(rows, given.batch_size, given.grouped_batches), given.runner.startswith("run_")
        seconds(step, [full] if times_padded else batches[:1])  # The first step also prepares kernels and memory.
        if times_padded:  # A padded step always takes the same time, so one is enough.
            rates[f"padded {name}"] = len(full) * mean_length / seconds(step, [full])
        if given.peer == "transformers":
            rates[f"grouped {name}"] = sum(map(np.count_nonzero, batches)) / seconds(step, batches)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()

"""Pre-trains BERT-base for a few steps in Model Garden or transformers, and prints the timing as JSON."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

Step = Callable[[Any], float]


def read_batches(path: str, batch_size: int, length: int, predictions: int) -> Iterator[dict[str, Any]]:
    import tensorflow as tf

    widths = dict.fromkeys(("input_ids", "input_mask", "segment_ids"), length)
    widths |= {"masked_lm_positions": predictions, "masked_lm_ids": predictions, "next_sentence_labels": 1}
    features = {name: tf.io.FixedLenFeature([width], tf.int64) for name, width in widths.items()}
    features["masked_lm_weights"] = tf.io.FixedLenFeature([predictions], tf.float32)
    records = tf.data.TFRecordDataset(path).repeat().batch(batch_size)
    return records.map(lambda batch: tf.io.parse_example(batch, features)).as_numpy_iterator()


def model_garden(precision: str) -> Step:
    import tensorflow as tf
    import tf_keras
    from official.modeling.optimization.lamb import LAMB
    from official.nlp.modeling import layers, models, networks

    tf_keras.mixed_precision.set_global_policy(precision if precision == "float32" else f"mixed_{precision}")
    encoder = networks.BertEncoderV2(vocab_size=21128, type_vocab_size=2)
    model = models.BertPretrainerV2(
        encoder,
        mlm_activation=lambda states: tf_keras.activations.gelu(states, approximate=True),
        classification_heads=[layers.ClassificationHead(768, 2, name="next_sentence")],
    )
    undecayed = ["LayerNorm", "layer_norm", "bias"]
    optimizer = LAMB(1e-4, weight_decay_rate=0.01, exclude_from_weight_decay=undecayed, global_clipnorm=1.0)
    cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits

    @tf.function
    def step(batch: dict[str, tf.Tensor]) -> tf.Tensor:
        names = {"input_word_ids": "input_ids", "input_type_ids": "segment_ids"}
        names |= {name: name for name in ("input_mask", "masked_lm_positions")}
        inputs = {theirs: tf.cast(batch[ours], tf.int32) for theirs, ours in names.items()}
        with tf.GradientTape() as tape:
            outputs = tf.nest.map_structure(lambda output: tf.cast(output, tf.float32), model(inputs, training=True))
            weights = batch["masked_lm_weights"]
            losses = weights * cross_entropy(batch["masked_lm_ids"], outputs["mlm_logits"])
            loss = tf.reduce_sum(losses) / tf.reduce_sum(weights)
            loss += tf.reduce_mean(cross_entropy(batch["next_sentence_labels"][:, 0], outputs["next_sentence"]))
        gradients = tape.gradient(loss, model.trainable_variables)
        pairs = zip(gradients, model.trainable_variables, strict=True)
        optimizer.apply_gradients([pair for pair in pairs if pair[0] is not None])
        return loss

    return lambda batch: float(step(batch))


def hugging_face(precision: str) -> Step:
    import torch
    import transformers

    model = transformers.BertForPreTraining(transformers.BertConfig(vocab_size=21128)).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step(arrays: dict[str, Any]) -> float:
        batch = {name: torch.tensor(array) for name, array in arrays.items()}
        longest = int(batch["input_mask"].sum(1).max())  # Dynamic padding.
        labels = batch["masked_lm_ids"].where(batch["masked_lm_weights"] > 0, -100)
        ignored = torch.full((len(labels), longest), -100)
        loss = torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")(model.forward)(
            input_ids=batch["input_ids"][:, :longest],
            attention_mask=batch["input_mask"][:, :longest],
            token_type_ids=batch["segment_ids"][:, :longest],
            labels=ignored.scatter(1, batch["masked_lm_positions"], labels),
            next_sentence_label=batch["next_sentence_labels"][:, 0],
        ).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


PEERS = {"model_garden": model_garden, "transformers": hugging_face}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("records")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    for name in ("batch_size", "length", "predictions", "untimed_steps", "timed_steps"):
        parser.add_argument(name, type=int)
    arguments = parser.parse_args()
    start = time.perf_counter()
    step = PEERS[arguments.peer](arguments.precision)  # First: PyTorch's Triton crashes if loaded after TensorFlow.
    batches = read_batches(arguments.records, arguments.batch_size, arguments.length, arguments.predictions)
    step(next(batches))
    first_step_seconds = time.perf_counter() - start
    for _ in range(arguments.untimed_steps - 1):
        step(next(batches))
    start = time.perf_counter()
    for _ in range(arguments.timed_steps):
        step(next(batches))
    step_seconds = (time.perf_counter() - start) / arguments.timed_steps
    print(json.dumps({"first_step_seconds": first_step_seconds, "step_seconds": step_seconds}))


if __name__ == "__main__":
    main()

"""Checks in ONNX Runtime that an export and its tokenizer give the model's own token ids and outputs."""

import os
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import SAMPLE
from wwm_tf.errors import UserError
from wwm_tf.serving.keras_runtime import KerasRuntime
from wwm_tf.serving.onnx_exporter import INPUTS
from wwm_tf.tasks.pipeline_check import SAMPLE_TEXTS, PipelineCheck, are_close
from wwm_tf.text import inputs


def check(file: str, description: Description, tensors: Mapping[str, np.ndarray]) -> str:
    """Returns the name of the export's main output. The batch has padding, and a shape that was not traced."""
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(os.path.join(os.path.dirname(file), locations.TOKENIZER_FILE))
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    with tf.device("CPU:0"):  # A GPU multiplies in less than float32 precision.
        runtime = KerasRuntime(description, tensors)
        samples = PipelineCheck(runtime.methods.description, None, lambda rows: [])
        texts = [*map(samples.fitted, SAMPLE_TEXTS), SAMPLE[:2]]
        encoded = tokenizer.encode_batch(texts)
        ids, mask = np.array([row.ids for row in encoded]), np.array([row.attention_mask for row in encoded])
        segments = mask * (np.arange(ids.shape[1]) > 2) * (description.config.type_vocab_size > 1)
        outputs = session.run(names, dict(zip(INPUTS, (ids, mask, segments), strict=True)))
        for number, text in enumerate(texts):
            row = inputs.joined(description.known_vocabulary, samples.tokens(text))["input_ids"]
            if row.tolist() != ids[number, : mask[number].sum()].tolist():
                raise UserError(f"tokenizer.json gives other token ids for {text!r}. Nothing was saved.")
            theirs = {name: values[number] for name, values in zip(names, outputs, strict=True)}
            if not are_close(*_comparable(runtime, row, segments[number, : len(row)], theirs)):
                raise UserError("ONNX Runtime computes other outputs than the model. Nothing was saved.")
    return names[-1]


def _comparable(
    runtime: KerasRuntime, ids: np.ndarray, segments: np.ndarray, theirs: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the model's outputs for one row, and the same part of those of ONNX Runtime."""
    later = np.arange(1, len(ids))  # A tagger cannot be asked about position 0.
    features = {"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": segments}
    features |= {"character_positions": later, "masked_lm_positions": later}
    batch = {name: tf.constant(values[None], tf.int32) for name, values in features.items()}
    if "sentence_embedding" in theirs:
        return runtime.computation("embed")(batch)["embedding"][0].numpy(), theirs["sentence_embedding"]
    if "last_hidden_state" in theirs:
        return runtime.model.encoder(batch)[-1][0].numpy(), theirs["last_hidden_state"][: len(ids)]
    if not runtime.methods.task:
        ours = runtime.computation("fill_mask")(batch)["probabilities"][0].numpy()
        return ours, tf.nn.softmax(theirs["logits"][later]).numpy()
    ours = runtime.model(batch)[0].numpy()
    logits = theirs["logits"] if "logits" in theirs else np.stack([theirs["start_logits"], theirs["end_logits"]], -1)
    return ours, logits[len(ids) - len(ours) : len(ids)] if logits.ndim == 2 else logits

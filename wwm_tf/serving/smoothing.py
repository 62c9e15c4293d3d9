"""Prepares an encoder for 8 bits, after SmoothQuant (Xiao et al. 2023), without changing what it computes.

A few of BERT's channels are far larger than the rest, and would use up the one scale that a token gets. So each
channel is divided by a factor, and its row of the kernel is multiplied by the same.
"""

import functools

import numpy as np
import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.encoder import BertEncoder
from wwm_tf.modeling.layers import Dense
from wwm_tf.text.vocabulary import CLS, SEP, Vocabulary

_ROWS, _LENGTH = 16, 64


def smooth(encoder: BertEncoder, vocabulary: Vocabulary) -> None:
    denses = [part for layer in encoder.transformer_layers for part in layer.submodules if isinstance(part, Dense)]
    peaks: dict[str, np.ndarray] = {}

    def noting(scope: str, states: tf.Tensor) -> tf.Tensor:
        peaks[scope] = np.abs(states).max(axis=0)
        return states

    for dense in denses:
        dense.prepare = functools.partial(noting, dense.scope)
    encoder(_random_batch(vocabulary, encoder.config))
    for dense in denses:
        kernel = dense.kernel.numpy()
        factors = np.sqrt(_raised(peaks[dense.scope]) / _raised(np.abs(kernel).max(axis=1)))
        dense.kernel.assign(kernel * factors[:, None])
        dense.prepare = functools.partial(tf.multiply, y=1 / factors)


def _random_batch(vocabulary: Vocabulary, config: BertConfig) -> dict[str, np.ndarray]:
    """The large channels are much the same for any tokens, so no text is needed to find them."""
    length = min(_LENGTH, config.max_position_embeddings)
    ids = np.random.default_rng(0).choice(vocabulary.ordinary_ids, [_ROWS, length]).astype(np.int32)
    ids[:, 0], ids[:, -1] = vocabulary.ids[CLS], vocabulary.ids[SEP]
    zeros = np.zeros_like(ids)
    others = ("segment_ids", *(name for variant in config.variants for name in variant.input_features))
    return {"input_ids": ids, "input_mask": zeros + 1} | dict.fromkeys(others, zeros)


def _raised(peaks: np.ndarray) -> np.ndarray:
    """A channel that was small on random tokens may be large on real text, so it must not be scaled up."""
    return np.maximum(peaks, max(np.median(peaks), 1e-6))

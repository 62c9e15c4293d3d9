"""A tiny objective that uses groups of rows, a float feature and a loss over the whole batch."""

import numpy as np
import tensorflow as tf

from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import dropout
from wwm_tf.modeling.layers import Dense, ScopedLayer
from wwm_tf.runtime.rows import Rows

WIDTH = 4
CONFIG = BertConfig(20, WIDTH, 1, 1, 8, max_position_embeddings=8, type_vocab_size=1)


def pairs(count):
    """Each example is a query and its passage, with a weight that is not a whole number."""
    random = np.random.default_rng(0)

    def row(number):
        ids = random.integers(1, CONFIG.vocab_size, random.integers(1, 8))
        return {"input_ids": ids, "segment_ids": np.zeros_like(ids), "weight": 0.25 + number}

    return Rows([row(number), row(number)] for number in range(count))


class MeanEmbedding(ScopedLayer):
    """It stands in for an encoder, because it is traced and compiled much faster."""

    def __init__(self, rate=0.0):
        super().__init__(CONFIG, "mean")
        self.table = self.variable("table", CONFIG.vocab_size, WIDTH)
        self.dense = Dense(CONFIG, "mean/dense", WIDTH, WIDTH)
        self.rate = rate

    def call(self, inputs, keys):
        states = dropout(tf.gather(self.table, inputs["input_ids"]), self.rate, keys.next() if keys else None)
        return [tf.tanh(self.dense(states)) * tf.cast(inputs["input_mask"], tf.float32)[..., None]]


class InBatchNegatives:
    """Each query must choose its own passage among all the passages of the batch."""

    representation_size = WIDTH

    def __init__(self, encoder):
        self.model = encoder
        weights.randomize(encoder, seed=0, deviation=0.5)

    def counts(self, batch):
        return {"pair_loss": tf.reduce_sum(batch["weight"][:, 0])}

    def sums(self, batch, keys):
        return {
            "pair_loss": self.coupled_loss(self.representations(batch, keys), batch) * self.counts(batch)["pair_loss"]
        }

    def representations(self, batch, keys):
        names = ("input_ids", "segment_ids", "input_mask")
        flat = {name: tf.reshape(batch[name], [-1, tf.shape(batch[name])[-1]]) for name in names}
        vectors = tf.reduce_sum(tf.cast(self.model(flat, keys)[-1], tf.float32), axis=1) / 4
        return tf.reshape(vectors, [-1, 2, WIDTH])

    def coupled_loss(self, representations, batch):
        queries, passages = tf.unstack(representations, axis=1)
        losses = -tf.linalg.diag_part(tf.nn.log_softmax(tf.matmul(queries, passages, transpose_b=True)))
        return tf.reduce_sum(losses * batch["weight"][:, 0]) / tf.reduce_sum(batch["weight"][:, 0])

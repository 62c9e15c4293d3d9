"""The efficient form of GlobalPointer, whose types share their queries and keys."""

from typing import cast

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import divergences
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead
from wwm_tf.modeling.layers import Dense
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.tagging import character_states
from wwm_tf.tasks.tagging.head import PointerConfig

KEY_SIZE = 64
_FREQUENCIES = (10_000 ** -np.linspace(0, 1, KEY_SIZE // 2, endpoint=False)).astype(np.float32)
_NO_SPAN = -1e9
# Nearly all spans are no entity, so the scores start well below zero. The types differ only through the edge scores,
# which two layers of BERT's usual deviation would keep too small for a short run.
_EDGE_BIAS, _EDGE_DEVIATION = -3.0, 0.2


class GlobalPointer(TaskModel):
    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="global_pointer")
        config, self._head = description.config, cast(PointerConfig, description.settings.head)
        self.encoder, self._types = BertEncoder(config, execution), len(self._head.labels)
        self.projection = Dense(config, "pointer/dense", config.hidden_size, 2 * KEY_SIZE)
        self.edges = ClassHead(config, "", 2 * self._types, 2 * KEY_SIZE, _EDGE_BIAS)  # A start and an end for a type.
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the scores, [batch, types, first character, last character]. What is no span is far below zero."""
        positions = character_states.positions(inputs, self.encoder.execution.static_shapes)
        states = character_states.from_bert(self.encoder, inputs, positions, keys)
        projected = self.projection(dropped(states, self.encoder.config, keys))
        places = tf.range(tf.shape(positions)[1])
        query, key = (_rotated(half, places) for half in tf.split(projected, 2, axis=2))
        products = tf.matmul(query, key, transpose_b=True) * KEY_SIZE**-0.5
        is_span = tf.expand_dims(positions > 0, 1) & (tf.expand_dims(places, 1) <= places)
        starts, ends = tf.split(tf.transpose(self.edges(projected), [0, 2, 1]), 2, axis=1)  # [batch, types, length]
        shared = tf.expand_dims(tf.where(is_span, products, _NO_SPAN), 1)
        return shared + tf.expand_dims(starts, 3) + tf.expand_dims(ends, 2)

    def initial_deviation(self, variable: tf.Variable) -> float | None:
        return _EDGE_DEVIATION if variable is self.edges.kernel else None

    def example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(character_states.counts(batch) > 0, tf.float32)

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        return {"task_loss": tf.reduce_sum(_losses(self(batch, keys), batch))}

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        scores = self(batch, keys)
        # All replicas must give one shape.
        padding = [[0, 0], [0, tf.shape(batch["character_positions"])[1] - tf.shape(scores)[2]], [0, 0]]
        return {"loss": _losses(scores, batch)} | {name: tf.pad(x, padding) for name, x in self._best(scores).items()}

    def predictions(self, batch: Batch) -> Batch:
        return self._best(self(batch))

    def exported(self, batch: Batch) -> Batch:
        return {"span_scores": self(batch) + self._head.margin}

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        """As for tags, it is the mean over the characters. What is no span has the same score in both models."""
        total = tf.reduce_sum(divergences.of_sigmoid(own, target, temperature), axis=[1, 2, 3])
        return total / tf.cast(tf.maximum(character_states.counts(batch), 1), tf.float32)

    def _best(self, scores: tf.Tensor) -> Batch:
        """Returns the best spans from each first character, because all the scores of a file would fill the memory.

        Both results are [batch, first character, count]. A span's number is its last character * types + its type.
        """
        (batch, _, width, _), count = tf.unstack(tf.shape(scores)), self._head.spans_per_character
        by_start = tf.reshape(tf.transpose(scores, [0, 2, 3, 1]), [batch, width, width * self._types])
        best = tf.math.top_k(tf.pad(by_start, [[0, 0], [0, 0], [0, count]], constant_values=_NO_SPAN), count)
        return {"best_scores": best.values + self._head.margin, "best_spans": best.indices}


def _rotated(vectors: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """Applies rotary positions to [batch, length, size]. Components n and n + size / 2 turn together."""
    angles = tf.expand_dims(tf.cast(places, tf.float32), 1) * _FREQUENCIES
    (x, y), cosines, sines = tf.split(vectors, 2, axis=2), tf.cos(angles), tf.sin(angles)
    return tf.concat([x * cosines - y * sines, x * sines + y * cosines], axis=2)


def _losses(scores: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Returns each row's sum over the types of log(1 + Σ exp(-s) over entities) + log(1 + Σ exp(s) over the rest)."""
    types, ends = batch["entity_types"], batch["entity_ends"]
    rows = tf.zeros_like(ends) + tf.expand_dims(tf.range(tf.shape(ends)[0]), 1)
    places = tf.stack([rows, types, batch["entity_starts"], tf.maximum(ends - 1, 0)], axis=2)
    is_entity = tf.scatter_nd(places, tf.cast(ends > 0, tf.float32), tf.shape(scores)) > 0
    missed, spurious = tf.where(is_entity, -scores, _NO_SPAN), tf.where(is_entity, _NO_SPAN, scores)
    return tf.reduce_sum(tf.math.softplus([tf.reduce_logsumexp(side, [2, 3]) for side in (missed, spurious)]), [0, 2])

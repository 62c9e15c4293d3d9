"""A linear-chain conditional random field, over whole batches."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.tasks.tagging import viterbi


class Chain(NamedTuple):
    """Holds the scores that do not depend on the text.

    Its methods take emissions [batch, length, tags] and lengths [batch]. Positions past a row's length are
    ignored, and a row of length zero has likelihood one.
    """

    transitions: tf.Tensor  # [tags, tags], from the row's tag to the column's
    starts: tf.Tensor  # [tags], or [batch, tags]
    ends: tf.Tensor  # Likewise.

    def log_likelihood(self, emissions: tf.Tensor, lengths: tf.Tensor, tags: tf.Tensor) -> tf.Tensor:
        scores = self._with_edges(emissions, lengths)
        is_real = tf.sequence_mask(lengths, tf.shape(tags)[1])
        tags = tf.where(is_real, tags, 0)
        steps = tf.gather(tf.reshape(self.transitions, [-1]), tags[:, :-1] * emissions.shape[-1] + tags[:, 1:])
        path = tf.gather(scores, tags, batch_dims=2) + tf.pad(steps, [[0, 0], [1, 0]])
        return tf.reduce_sum(tf.where(is_real, path, 0.0), axis=1) - self.log_norm(emissions, lengths)

    def log_norm(self, emissions: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Returns the log of the partition function, which sums over all paths, [batch]."""

        def advance(totals: tf.Tensor, column: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            position, scores = column
            arriving = tf.where(position > 0, tf.reduce_logsumexp(totals[:, :, None] + self.transitions, axis=1), 0.0)
            return tf.where(position < lengths[:, None], arriving + scores, totals)

        totals = tf.foldl(advance, self._columns(emissions, lengths), tf.zeros_like(emissions[:, 0]))
        return tf.where(lengths > 0, tf.reduce_logsumexp(totals, axis=1), 0.0)

    def best_paths(self, emissions: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the Viterbi paths, [batch, length], and their scores, [batch]."""
        staying = tf.zeros_like(emissions[:, 0], tf.int32) + tf.range(emissions.shape[-1])

        def advance(state: tuple[tf.Tensor, tf.Tensor], column: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, ...]:
            (best, _), (position, scores) = state, column
            candidates = best[:, :, None] + self.transitions
            arriving = tf.where(position > 0, tf.reduce_max(candidates, axis=1), 0.0)
            is_real = position < lengths[:, None]
            sources = tf.argmax(candidates, axis=1, output_type=tf.int32)
            return tf.where(is_real, arriving + scores, best), tf.where(is_real, sources, staying)

        best, sources = tf.scan(advance, self._columns(emissions, lengths), (tf.zeros_like(emissions[:, 0]), staying))
        last = tf.argmax(best[-1], axis=1, output_type=tf.int32)
        before = tf.scan(lambda tags, came_from: tf.gather(came_from, tags, batch_dims=1), sources, last, reverse=True)
        return tf.transpose(tf.concat([before[1:], last[None]], axis=0)), tf.reduce_max(best[-1], axis=1)

    def _with_edges(self, emissions: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """Adds the start and end scores to each row's first and last emissions."""
        position = tf.range(tf.shape(emissions)[1])[:, None]
        starts = tf.where(position == 0, self.starts[..., None, :], 0.0)
        return emissions + starts + tf.where(position == lengths[:, None, None] - 1, self.ends[..., None, :], 0.0)

    def _columns(self, emissions: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.range(tf.shape(emissions)[1]), tf.transpose(self._with_edges(emissions, lengths), [1, 0, 2])


class Crf(ScopedLayer):
    """Learns a chain in which the tags can only form whole entities."""

    def __init__(self, config: BertConfig, labels: Sequence[str]) -> None:
        super().__init__(config, "crf")
        self.transitions = self.variable("transitions", len(labels), len(labels))
        self.starts = self.variable("start_scores", len(labels))
        self.ends = self.variable("end_scores", len(labels))
        self._penalties = viterbi.penalties(labels)

    def chain(self) -> Chain:
        return Chain(*map(tf.add, (self.transitions, self.starts, self.ends), self._penalties))

"""The encoder with a head that marks where an answer starts and ends."""

from typing import cast

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import divergences
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder, is_among
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig

_RULED_OUT = -10000.0


class BertForAnswers(TaskModel):
    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_for_answers")
        config, head = description.config, cast(AnswerHeadConfig, description.settings.head)
        self._says_yes_or_no, self._inserted_ids = head.says_yes_or_no, tuple(description.inserted_ids)
        self.encoder = BertEncoder(config, execution)
        self.span = ClassHead(config, "cls/squad", classes=2)
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the start and end logits, [batch, length, 2], with zeros for padding."""
        states, layout = self.encoder.last_states(inputs, keys)
        logits = layout.to_grid(self.span(states))
        return tf.pad(logits, [[0, 0], [0, tf.shape(inputs["input_ids"])[1] - layout.length], [0, 0]])

    def example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(batch["has_target"], tf.float32)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        scores, positions = self.logits(batch, keys), tf.stack([batch["start_positions"], batch["end_positions"]], 1)
        targets = tf.one_hot(positions, tf.shape(scores)[1], axis=1)
        losses = -tf.reduce_sum(targets * scores, axis=[1, 2]) / 2
        return {"loss": losses * self.example_weights(batch), "scores": scores}

    def predictions(self, batch: Batch) -> Batch:
        return {"scores": self.logits(batch, None)}

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        return tf.reduce_mean(divergences.of_softmax(own, target, temperature, axis=1), axis=1)

    def logits(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        """Returns the log-probabilities of the starts and of the ends, [batch, length, 2]."""
        logits = self(batch, keys)
        position = tf.range(tf.shape(logits)[1])
        # The passage lies between the two [SEP] tokens, which stand for the answers yes and no.
        ends = tf.reduce_sum(batch["input_mask"], axis=1, keepdims=True)
        starts = ends - tf.reduce_sum(batch["segment_ids"], axis=1, keepdims=True)
        margin = int(self._says_yes_or_no)
        is_allowed = (position == 0) | ((position >= starts - margin) & (position < ends - 1 + margin))
        if self._inserted_ids:
            is_allowed &= ~is_among(batch["input_ids"], list(self._inserted_ids))
        return tf.nn.log_softmax(tf.where(tf.expand_dims(is_allowed, 2), logits, _RULED_OUT), axis=1)

"""The encoder with a head that marks where an answer starts and ends."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead


class BertReader(tf_keras.Model):
    def __init__(self, config: BertConfig, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_reader")
        self.encoder = BertEncoder(config, execution)
        self.span = ClassHead(config, "cls/squad", classes=2)
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Start and end logits, [batch, length, 2], with zeros for padding."""
        states, layout = self.encoder.last_states(inputs, keys)
        logits = layout.to_grid(self.span(states))
        return tf.pad(logits, [[0, 0], [0, tf.shape(inputs["input_ids"])[1] - layout.length], [0, 0]])

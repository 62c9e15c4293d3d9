"""The encoder with a head that labels a whole input."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import ClassifierConfig
from wwm_tf.modeling.heads import ClassHead, Pooler
from wwm_tf.modeling.layout import PaddedLayout


class BertClassifier(tf_keras.Model):
    def __init__(self, config: BertConfig, head: ClassifierConfig, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_classifier")
        self.encoder = BertEncoder(config, execution)
        self.pooler = Pooler(config)
        self.classes = ClassHead(config, "", len(head.labels))
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Logits, [batch, labels]."""
        first = tf.zeros_like(inputs["input_ids"][:, :1])  # The position of [CLS].
        pooled = self.pooler(self.encoder.states_at(inputs, first, PaddedLayout(first == 0), keys))
        return self.classes(dropped(pooled, self.encoder.config, keys))

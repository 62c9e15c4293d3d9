"""The encoder with a head that gives one label to a whole input."""

from typing import cast

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, Pooler
from wwm_tf.modeling.layout import PaddedLayout
from wwm_tf.tasks.classification.head import ClassifierConfig
from wwm_tf.tasks.model import TaskModel


class BertClassifier(TaskModel):
    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_classifier")
        config, head = description.config, cast(ClassifierConfig, description.settings.head)
        self.encoder, self.pooler = BertEncoder(config, execution), Pooler(config)
        self.classes = ClassHead(config, "", len(head.labels))
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the logits, [batch, labels]."""
        first = tf.zeros_like(inputs["input_ids"][:, :1])  # The position of [CLS].
        pooled = self.pooler(self.encoder.states_at(inputs, first, PaddedLayout(first == 0), keys))
        return self.classes(dropped(pooled, self.encoder.config, keys))

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        logits = self(batch, keys)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label_ids"], logits)
        return {"loss": losses * self.example_weights(batch), "probabilities": tf.nn.softmax(logits)}

    def predictions(self, batch: Batch) -> Batch:
        return {"probabilities": tf.nn.softmax(self(batch))}

"""The encoder with a head that reads a whole input, and the loss for each kind of label.

A new head for scores or for several labels starts at the training file's mean. From zero, the first steps would push
all examples the same way, and the encoder can then collapse into giving one output for every text.
"""

from typing import cast

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import divergences
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, Pooler
from wwm_tf.modeling.layout import PaddedLayout
from wwm_tf.runtime.rows import Rows
from wwm_tf.tasks.classification.head import ClassifierConfig, RegressorConfig
from wwm_tf.tasks.model import TaskModel


class BertClassifier(TaskModel):
    """Its loss is the cross-entropy of a softmax over the labels."""

    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_classifier")
        config, head = description.config, cast(ClassifierConfig, description.settings.head)
        self.encoder, self.pooler = BertEncoder(config, execution), Pooler(config)
        self.classes = ClassHead(config, "", len(head.labels))
        self._head = head
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the logits, [batch, labels]."""
        first = tf.zeros_like(inputs["input_ids"][:, :1])  # The position of [CLS].
        pooled = self.pooler(self.encoder.states_at(inputs, first, PaddedLayout(first == 0), keys))
        return self.classes(dropped(pooled, self.encoder.config, keys))

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        logits = self(batch, keys)
        return {"loss": self.losses_of(logits, batch) * self.example_weights(batch), **self.outputs_of(logits)}

    def predictions(self, batch: Batch) -> Batch:
        return self.outputs_of(self(batch))

    def losses_of(self, logits: tf.Tensor, batch: Batch) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label_ids"], logits)

    def outputs_of(self, logits: tf.Tensor) -> Batch:
        return {"probabilities": tf.nn.softmax(logits)}

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        return divergences.of_softmax(own, target, temperature)


class MultiLabelClassifier(BertClassifier):
    """Its loss is the mean over the labels of a sigmoid's cross-entropy, as in transformers."""

    def losses_of(self, logits: tf.Tensor, batch: Batch) -> tf.Tensor:
        targets = tf.reduce_max(tf.one_hot(batch["label_numbers"] - 1, logits.shape[-1]), axis=1)
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), axis=1)

    def fit_bias(self, training: Rows) -> None:
        numbers = training.sample()["label_numbers"]  # They count from 1, and padding is 0.
        counts = np.bincount(numbers.ravel(), minlength=len(self._head.labels) + 1)[1:]
        self.classes.bias.assign(np.log((counts + 0.5) / (len(numbers) - counts + 0.5)).astype(np.float32))

    def outputs_of(self, logits: tf.Tensor) -> Batch:
        return {"probabilities": tf.sigmoid(logits)}

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        return tf.reduce_sum(divergences.of_sigmoid(own, target, temperature), axis=1)


class Regressor(BertClassifier):
    """Its loss is the squared error."""

    divergences = TaskModel.divergences

    def losses_of(self, logits: tf.Tensor, batch: Batch) -> tf.Tensor:
        return tf.square(logits[:, 0] - batch["target"])

    def fit_bias(self, training: Rows) -> None:
        self.classes.bias.assign([training.sample()["target"].mean()])

    def outputs_of(self, logits: tf.Tensor) -> Batch:
        offset, factor = cast(RegressorConfig, self._head).scaling
        return {"score": logits * factor + offset}


_MODELS = {"single_label": BertClassifier, "multi_label": MultiLabelClassifier, "regression": Regressor}


def for_head(description: Description, execution: Execution = PLAIN) -> BertClassifier:
    return _MODELS[cast(ClassifierConfig, description.settings.head).problem_type](description, execution)

"""The encoder with a head that scores one row. A softmax over a question's rows gives the loss."""

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, Pooler
from wwm_tf.modeling.layout import PaddedLayout
from wwm_tf.tasks.model import TaskModel, ungrouped

_LEFT_OUT = -1e30


class BertChooser(TaskModel):
    """In training, an example is a group with a row for each choice. In prediction, each row stands alone."""

    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_chooser")
        config, self.features = description.config, tuple(description.input_features)
        self.encoder, self.pooler, self.head = BertEncoder(config, execution), Pooler(config), ClassHead(config, "", 1)
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the logit of each row."""
        first = tf.zeros_like(inputs["input_ids"][:, :1])  # The position of [CLS].
        pooled = self.pooler(self.encoder.states_at(inputs, first, PaddedLayout(first == 0), keys))
        return tf.squeeze(self.head(dropped(pooled, self.encoder.config, keys)), 1)

    def predictions(self, batch: Batch) -> Batch:
        return {"logits": self(batch)}

    def scored_outputs(self, batch: Batch) -> Batch:
        return self.predictions(batch)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        is_choice = batch["input_mask"][:, :, 0] > 0  # A question with fewer choices is filled up with empty rows.
        if self.encoder.execution.static_shapes:
            logits = tf.reshape(self(ungrouped(batch, self.features), keys), tf.shape(is_choice))
        else:  # Otherwise one question with many choices would slow down every step.
            places = tf.where(is_choice)
            rows = {name: tf.gather_nd(batch[name], places) for name in self.features}
            logits = tf.scatter_nd(places, self(rows, keys), tf.shape(is_choice, tf.int64))
        log_probabilities = tf.nn.log_softmax(tf.where(is_choice, logits, _LEFT_OUT))
        losses = -tf.reduce_sum(tf.where(batch["is_answer"] > 0, log_probabilities, 0.0), axis=1)
        return {"loss": losses, "logits": logits}

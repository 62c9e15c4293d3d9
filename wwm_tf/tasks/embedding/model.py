"""The encoder with a pooling, and a loss that compares the vectors of a whole batch."""

from typing import cast

import tensorflow as tf

from wwm_tf.checkpoints import names
from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import Pooler
from wwm_tf.tasks.embedding.head import COSENT, IN_BATCH_NEGATIVES, SIMCSE, EmbeddingHead
from wwm_tf.tasks.embedding.losses import cosent, in_batch_negatives, simcse
from wwm_tf.tasks.model import TaskModel, ungrouped
from wwm_tf.tasks.pooling import pooled

_LOSSES = {COSENT: cosent.loss, IN_BATCH_NEGATIVES: in_batch_negatives.loss, SIMCSE: simcse.loss}


class SentenceEncoder(TaskModel):
    """It is a `CoupledObjective`. In training, an example is a group of rows with one text each."""

    optional_scopes, gives_vectors = (names.POOLER,), True

    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="sentence_encoder")
        self.description, self.representation_size = description, description.config.hidden_size
        self.encoder = BertEncoder(description.config, execution)
        self.pooler = Pooler(description.config)  # It is not used, but transformers warns of a BertModel without one.
        self.built = True

    def predictions(self, batch: Batch) -> Batch:
        return pooled(self.description, self.encoder, batch)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        return {"embedding": pooled(self.description, self.encoder, batch, keys)["embedding"]}

    def logits(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        return tf.math.l2_normalize(self.forward(batch, keys)["embedding"], axis=1)

    def representations(self, batch: Batch, keys: DropoutKeys | None) -> tf.Tensor:
        vectors = self.forward(ungrouped(batch, self.description.input_features), keys)["embedding"]
        return tf.reshape(vectors, [-1, batch["input_mask"].shape[1], self.representation_size])

    def coupled_loss(self, representations: tf.Tensor, batch: Batch) -> tf.Tensor:
        head = cast(EmbeddingHead, self.description.settings.head)
        return _LOSSES[head.loss](tf.math.l2_normalize(representations, axis=-1), batch, head.temperature)

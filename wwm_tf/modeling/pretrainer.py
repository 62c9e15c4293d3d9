"""The encoder with BERT's two pre-training heads."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.heads import ClassHead, MaskedLmHead, Pooler
from wwm_tf.modeling.layout import Layout


class BertPretrainer(tf_keras.Model):
    def __init__(self, config: BertConfig, static_shapes: bool = False) -> None:
        super().__init__(name="bert_pretrainer")
        self.encoder = BertEncoder(config, static_shapes)
        self.pooler = Pooler(config)
        self.masked_lm = MaskedLmHead(config)
        self.next_sentence = ClassHead(config, "cls/seq_relationship", classes=2)
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits for the masked tokens, [masks, vocabulary], and for the next sentence, [batch, 2].

        `inputs` also holds masked_lm_positions and masked_lm_weights, [batch, predictions]. The rows of the
        first result are those of `mask_layout`.
        """
        masks = self.mask_layout(inputs)
        positions = tf.pad(inputs["masked_lm_positions"], [[0, 0], [1, 0]])  # [CLS] comes first.
        wanted = self.encoder.layout(tf.pad(masks.is_real, [[0, 0], [1, 0]], constant_values=True))
        grid = wanted.to_grid(self.encoder.states_at(inputs, positions, wanted, keys))
        return (
            self.masked_lm(masks.flatten(grid[:, 1:]), self.encoder.embeddings.words),
            self.next_sentence(self.pooler(grid[:, 0])),
        )

    def mask_layout(self, inputs: Batch) -> Layout:
        return self.encoder.layout(inputs["masked_lm_weights"] > 0)

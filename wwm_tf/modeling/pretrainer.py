"""The encoder with BERT's two pre-training heads."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling import packing
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, MaskedLmHead, Pooler
from wwm_tf.modeling.layout import Layout


class BertPretrainer(tf_keras.Model):
    def __init__(self, config: BertConfig, execution: Execution = PLAIN) -> None:
        super().__init__(name="bert_pretrainer")
        self.encoder = BertEncoder(config, execution)
        self.pooler = Pooler(config)
        self.masked_lm = MaskedLmHead(config)
        self.next_sentence = ClassHead(config, "cls/seq_relationship", classes=2)
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits for the masked tokens, [masks, vocabulary], and for the next sentence, [batch, examples, 2].

        `inputs` also holds masked_lm_positions and masked_lm_weights, [batch, predictions]. The rows of the
        first result are those of `mask_layout`.
        """
        masks, (starts, is_example) = self.mask_layout(inputs), self.examples(inputs)
        slots = starts.shape[1]
        positions = tf.concat([starts, inputs["masked_lm_positions"]], axis=1)  # Each [CLS] comes first.
        wanted = self.encoder.layout(tf.concat([is_example, masks.is_real], axis=1))
        grid = wanted.to_grid(self.encoder.states_at(inputs, positions, wanted, keys))
        return (
            self.masked_lm(masks.flatten(grid[:, slots:]), self.encoder.embeddings.words),
            self.next_sentence(self.pooler(grid[:, :slots])),
        )

    def examples(self, inputs: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """A row has a slot for each of its next-sentence labels. An empty row, which fills a batch, uses none."""
        return packing.example_starts(
            inputs, inputs["next_sentence_labels"].shape[1] if "position_ids" in inputs else 1
        )

    def mask_layout(self, inputs: Batch) -> Layout:
        return self.encoder.layout(inputs["masked_lm_weights"] > 0)

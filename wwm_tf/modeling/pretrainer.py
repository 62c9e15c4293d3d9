"""The encoder with BERT's two pre-training heads, and any that variants add."""

from collections.abc import Iterable

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder, example_numbers
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead, ExtraHead, MaskedLmHead, Pooler
from wwm_tf.modeling.layout import Layout


class BertPretrainer(tf_keras.Model):
    def __init__(
        self, config: BertConfig, execution: Execution = PLAIN, extra_heads: Iterable[ExtraHead | None] = ()
    ) -> None:
        super().__init__(name="bert_pretrainer")
        self.encoder = BertEncoder(config, execution)
        self.pooler = Pooler(config)
        self.masked_lm = MaskedLmHead(config)
        self.next_sentence = ClassHead(config, "cls/seq_relationship", classes=2)
        self.extra_heads = list(filter(None, extra_heads))
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> dict[str, tf.Tensor]:
        """Returns logits: masked_lm [masks, vocabulary], next_sentence [batch, examples, 2], and extra heads' by scope.

        `inputs` also holds masked_lm_positions and masked_lm_weights, [batch, predictions]. The rows of masked_lm
        are those of `mask_layout`.
        """
        masks = self.mask_layout(inputs)
        read = [self.examples(inputs), (inputs["masked_lm_positions"], masks.is_real)]  # (positions, is_used)
        read += (head.positions(inputs) for head in self.extra_heads)
        positions, is_wanted = (tf.concat(columns, axis=1) for columns in zip(*read, strict=True))
        wanted = self.encoder.layout(is_wanted)
        grid = wanted.to_grid(self.encoder.states_at(inputs, positions, wanted, keys))
        firsts, masked, *extra = tf.split(grid, [columns.shape[1] for columns, _ in read], axis=1)
        return {
            "masked_lm": self.masked_lm(masks.flatten(masked), self.encoder.embeddings.word_tables),
            "next_sentence": self.next_sentence(self.pooler(firsts)),
        } | {head.scope: head(states) for head, states in zip(self.extra_heads, extra, strict=True)}

    def examples(self, inputs: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the position of each example's [CLS], and whether its slot is used. Both are [batch, slots]."""
        slots = tf.range(inputs["next_sentence_labels"].shape[1] if "position_ids" in inputs else 1)
        numbers = example_numbers(inputs)[:, None, :]
        is_before = (numbers > 0) & (numbers <= slots[:, None])
        is_used = slots < tf.reduce_max(numbers, axis=2)  # An empty row, which fills up a batch, uses none.
        return tf.where(is_used, tf.reduce_sum(tf.cast(is_before, tf.int32), axis=2), 0), is_used

    def mask_layout(self, inputs: Batch) -> Layout:
        return self.encoder.layout(inputs["masked_lm_weights"] > 0)
